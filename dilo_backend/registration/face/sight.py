"""Look at a mesh with the face finder: from afar for a face, and then closely for its landmarks."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from dilo_backend.geometry.surface import unit
from dilo_backend.model.face_finder import CLOSE_SPREAD, PIXELS, PLACES, FaceFinder, depth_image, spread_of
from dilo_backend.registration.prepare import Surface
from dilo_backend.registration.starts import FACINGS, ways_to_stand

# The shares of the height, from the top, that a head, a big-headed character and a person are looked at in.
WINDOWS = (1.1, 0.5, 0.24)
# So many random ways to stand leave few heads more than 30 degrees from one.
TUMBLES = 150
# A view is followed up from the first logit of showing a face, and close looks must average the second.
PROMISING, CONVINCING = 0.0, 2.0
FOLLOWED = 3
# The answer is the mean of this many close looks, which differ by these degrees and pixels.
LOOKS, TURN, SHIFT = 6, 3.0, 1.0
# On a face they agree to within this many pixels.
DISAGREEMENT = 1.0
# A muzzle or a missing chin seems to tilt a face, so a mesh that stands within this of upright is taken to be so.
LEAN = np.radians(22)


@dataclass(frozen=True)
class Camera:
    """Takes a surface's points to pixels, as `(points - centre) @ axes * scale`."""

    centre: np.ndarray
    axes: np.ndarray
    scale: float


@dataclass(frozen=True)
class Sight:
    """The `landmarks` (K, 3) of a face in a surface's space, and its `axes`: columns of left, back and up."""

    landmarks: np.ndarray
    axes: np.ndarray


class _Scene:
    """A surface's triangles, whole and coarsened, with the area of the loose piece that each belongs to."""

    def __init__(self, finder: FaceFinder, surface: Surface) -> None:
        self.finder, clusters = finder, surface.clusters
        corners = clusters.labels[clusters.faces]
        areas = np.bincount(clusters.pieces, clusters.areas)[clusters.pieces[corners[:, 0]]]
        kept = (corners != np.roll(corners, 1, 1)).all(1)
        self.fine, self.coarse = (
            (clusters.vertices, clusters.faces, areas),
            (clusters.centres, corners[kept], areas[kept]),
        )

    def looks(self, cameras: list[Camera], mesh: tuple[np.ndarray, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Return each camera's logit (B,) of seeing a face, and the landmarks (B, K, 3) in the surface's space."""
        vertices, faces, areas = mesh
        shots = [depth_image((vertices - each.centre) @ each.axes * each.scale, faces, areas) for each in cameras]
        with torch.no_grad():
            seen = self.finder(torch.from_numpy(np.stack([image for image, _ in shots])).to(self.finder.cells))
        landmarks = [
            (pixels + np.array([0, zero, 0])) / camera.scale @ camera.axes.T + camera.centre
            for pixels, (_, zero), camera in zip(seen.landmarks.cpu().numpy(), shots, cameras, strict=True)
        ]
        return seen.is_face.cpu().numpy(), np.stack(landmarks)

    def closely(self, sight: Sight, is_upright: bool) -> Sight | None:
        """Return what close looks make of a face that was seen from afar, unless they doubt it."""
        rng, up = np.random.default_rng(0), sight.axes[:, 2] if is_upright else None
        for count in (1, 1, LOOKS):
            axes = _axes(sight.landmarks, up)
            scale = CLOSE_SPREAD / spread_of(sight.landmarks @ axes)
            turns = Rotation.from_rotvec(rng.normal(0, TURN, (count, 3)), degrees=True).as_matrix()
            centres = sight.landmarks.mean(0) + rng.normal(0, SHIFT / scale, (count, 3))
            cameras = [Camera(centre, axes @ turn, scale) for centre, turn in zip(centres, turns, strict=True)]
            logits, landmarks = self.looks(cameras, self.fine)
            if logits.mean() < (CONVINCING if count > 1 else -CONVINCING):
                return None
            sight = Sight(landmarks.mean(0), axes)
        disagreement = np.linalg.norm(landmarks - sight.landmarks, axis=2).mean() * scale
        return sight if disagreement < DISAGREEMENT else None


def sight_face(finder: FaceFinder, surface: Surface, thorough: bool) -> Sight | None:
    """Return the face that the finder sees. Only a `thorough` search goes beyond meshes that have Z or Y up."""
    scene, ways = _Scene(finder, surface), ways_to_stand(torch.from_numpy(surface.points)).numpy()
    usual, tumbles = [0, FACINGS], Rotation.random(TUMBLES, np.random.default_rng(0)).as_matrix()
    rounds: list[tuple[np.ndarray, tuple[float, ...]]]
    rounds = [(ways[usual], WINDOWS), (np.delete(ways[: 2 * FACINGS], usual, 0), WINDOWS)]
    rounds += [(each, WINDOWS[:1]) for each in (ways[2 * FACINGS :], tumbles) if thorough]
    for chosen, windows in rounds:
        cameras = [_window(surface.points, axes, share) for axes in chosen for share in windows]
        logits, landmarks = scene.looks(cameras, scene.coarse)
        for best in np.argsort(-logits)[:FOLLOWED]:
            glimpse = Sight(landmarks[best], cameras[best].axes)
            if logits[best] > PROMISING and (sight := scene.closely(glimpse, is_upright=windows == WINDOWS)):
                return sight
    return None


def _window(points: np.ndarray, axes: np.ndarray, share: float) -> Camera:
    x, _, z = (points @ axes).T
    side = share * np.ptp(z)
    top = z.max() + side / 30
    crown = x[z > top - side / 2]
    return Camera(axes @ ((crown.min() + crown.max()) / 2, 0, top - side / 2), axes, PIXELS / max(side, 1e-3))


def _axes(landmarks: np.ndarray, up: np.ndarray | None) -> np.ndarray:
    """The left, back and up of the face with these landmarks, on a mesh that has this `up` if it is known."""
    turn = Rotation.align_vectors(landmarks - landmarks.mean(0), PLACES - PLACES.mean(0))[0]
    left, _, own_up = turn.as_matrix().T
    back = unit(np.cross(up if up is not None and up @ own_up > np.cos(LEAN) else own_up, left))
    return np.stack([left, back, np.cross(left, back)], 1)
