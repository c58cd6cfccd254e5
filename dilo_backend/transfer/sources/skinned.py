"""Read the frames of a source that is bound by its own rig, or that is only a skeleton."""

import numpy as np
import torch

from dilo_backend.geometry.bones.bone_fit import BoneFit
from dilo_backend.geometry.bones.hierarchy import nearest_marked
from dilo_backend.geometry.rotations import nearest_rotation, rotate
from dilo_backend.geometry.sparse import SparseProduct
from dilo_backend.geometry.surface import vertex_areas
from dilo_backend.registration.rig.rig import Rig
from dilo_backend.transfer.sources.bones import Tracked, Tracker

VERTICES_PER_BONE = 20
# A matched bone is read unless another that turns with it has this many times its skin, as a twist bone may.
MATCHED_BONUS = 20


class SkinTracker(Tracker):
    """Inverts the artist's skinning, which gives the motion of the artist's bones exactly.

    A bone that the rig lacks is rigid with the one above it. Only a missing finger is left to its neighbours.
    """

    def __init__(self, rig: Rig, survey: np.ndarray) -> None:
        self.rig, skeleton, mesh, match = rig, rig.skeleton, rig.surface.mesh, rig.match
        skin = mesh.hints.skin
        assert match and skin
        rest, reader = rig.surface.normalised(mesh.vertices), rig.probes.samples.reader(mesh.faces, len(mesh.vertices))
        skinned, areas = np.flatnonzero(skin.weights.sum(0)), vertex_areas(rest, mesh.faces) + 1e-12
        self._fit = BoneFit(rest, skin.weights[:, skinned], areas, VERTICES_PER_BONE)
        self._used = np.union1d(reader.indices, self._fit.vertices)
        self._reader = SparseProduct(reader[:, self._used], torch.device("cpu"))
        self._fitted_vertices = self._used.searchsorted(self._fit.vertices)

        spreads, is_matched = np.trace(self._fit.spreads, axis1=1, axis2=2), match.found[:, None] == skinned
        claims = (match.owners[skinned] == np.arange(len(skeleton))[:, None]) * self._fit.mass * (spreads > 0)
        claims = claims * is_matched if skin.is_bare else claims * np.where(is_matched, MATCHED_BONUS, 1)
        is_seen = claims.any(1)
        # Without skin on the pelvis, the next bone that has any stands in.
        shown_by = np.where((nearest := nearest_marked(skeleton.parents, is_seen)) < 0, is_seen.argmax(), nearest)
        self._bones = claims.argmax(1)[shown_by]
        self.trust = torch.from_numpy(is_seen | ~skeleton.is_detail).float()
        self._spreads = torch.from_numpy(spreads[self._bones, None, None]).float()
        self._centres = torch.from_numpy(self._fit.centres[self._bones]).float()

    def __call__(self, frames: np.ndarray) -> Tracked:
        points = torch.from_numpy(self.rig.surface.normalised(frames.take(self._used, 1))).float()
        moments, centres = (each[:, self._bones] for each in self._fit(points[:, self._fitted_vertices]))
        turns = nearest_rotation(moments / self._spreads + 1e-7 * torch.eye(3))
        joints = centres + rotate(turns, self.rig.joints - self._centres)
        return Tracked(turns, joints, self.trust[:, None, None] * turns / 3, self._reader(points))


def tracker_of(rig: Rig, survey: np.ndarray) -> Tracker:
    return (SkinTracker if rig.match else Tracker)(rig, survey)
