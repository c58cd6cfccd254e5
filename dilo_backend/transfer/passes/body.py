"""How far any point is from a posed character's body, which is all of it but the arms."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn.functional import grid_sample

from dilo_backend.geometry.bones.hierarchy import nearest_marked
from dilo_backend.geometry.shell.solid import nearest_labels, signed_distances, winding_numbers
from dilo_backend.once import once
from dilo_backend.registration.rig.rig import Rig
from dilo_backend.transfer.passes.stage import Poses, patch_of

SAMPLES = 12_000
# Cells in the whole body's grid, which makes them 2 cm wide for a person, and along each side of a bone's.
CELLS, SIDE = 130_000, 20
# As a share of the height: the room around the body and around each bone in their grids.
MARGIN = 0.06
# A hole in the surface, or a prop's thin skin, lowers the winding number nearby.
INSIDE = 0.45


class Body:
    """A signed distance field for each of B `bones`, which moves rigidly with it. Lengths are in leg lengths.

    Within a bone, its field is the depth in the whole body, so that no crack opens between one bone and the next.
    What is thinner than a cell, such as a cape or a brim, is not solid.
    """

    def __init__(self, rig: Rig) -> None:
        skeleton, surface = rig.skeleton, rig.surface
        samples = surface.samples[np.flatnonzero(surface.samples.is_outer)[:SAMPLES]]
        weights = surface.cluster_reader(samples) @ rig.weights
        kept = ~np.append(skeleton.in_arm, True)[weights.argmax(1)]
        patch, linear = patch_of(rig, samples.points[kept], weights[kept])
        points, normals = patch.points.numpy(), np.einsum("pab,pa->pb", linear.numpy(), samples.normals[kept])
        joints = ((rig.reference_joints - rig.joints[0]) / rig.leg_length).numpy()
        # Collar bones and feet go with their parents.
        hosts, collars = np.arange(len(skeleton)), skeleton.parents[skeleton.limbs("arm")]
        for bone in np.union1d(collars[skeleton.twins[collars] != collars], np.flatnonzero(skeleton.in_foot)):
            hosts[bone] = hosts[skeleton.parents[bone]]
        owners = hosts[patch.weights.argmax(1)]
        self.bones = np.unique(owners)
        # For each of the skeleton's bones, the number of the field that stands for it.
        self.fields = self.bones.searchsorted(
            nearest_marked(skeleton.parents, np.isin(range(len(skeleton)), self.bones))
        )

        margin = MARGIN * np.ptp(points, axis=0).max()
        low, high = np.vstack([points, joints[self.bones]]).min(0), np.vstack([points, joints[self.bones]]).max(0)
        origin, spans = low - margin, high - low + 2 * margin
        cell = np.cbrt(spans.prod() / CELLS)
        shape, in_cells = tuple((spans / cell).astype(int) + 2), (points - origin) / cell
        areas = 1 / (len(weights) * (rig.leg_length * cell) ** 2)
        inside = winding_numbers(in_cells, areas * normals, shape) > INSIDE
        # The bones themselves are solid, which is all that a stick figure has.
        sticks = np.linspace(joints[self.bones], joints[np.where(skeleton.ends < 0, hosts, skeleton.ends)[self.bones]])
        inside[tuple(((sticks - origin) / cell).round().astype(int).clip(0, np.subtract(shape, 1)).T)] = True
        distances, labels = cell * signed_distances(inside), nearest_labels(in_cells, owners, shape)

        grids, boxes = [], []
        for bone in self.bones:
            own = np.vstack([points[owners == bone], joints[bone]])
            boxes.append(box := np.stack([own.min(0) - margin, own.max(0) + margin]))
            low, high = (box - origin) / cell
            x, y, z = np.linspace(low, high, SIDE).T
            lattice = np.stack(np.meshgrid(x, y, z, indexing="ij"))
            whole = ndimage.map_coordinates(distances, lattice, order=1, mode="nearest")
            is_own = ndimage.map_coordinates(labels, lattice, order=0, mode="nearest") == bone
            is_own[tuple(((own[0] - box[0]) / (box[1] - box[0]) * (SIDE - 1)).round().astype(int))] = True
            grids.append(_own_field(whole, is_own, (box[1] - box[0]) / (SIDE - 1)))
        self.grids = torch.from_numpy(np.stack(grids).transpose(0, 1, 4, 3, 2)).float().contiguous()
        corners = torch.from_numpy(np.stack(boxes) - joints[self.bones, None]).float()[..., None]
        self.centres, self.radii = corners.mean(1), (corners[:, 1] - corners[:, 0]) / 2

    def __call__(self, poses: Poses, points: Tensor) -> tuple[Tensor, Tensor]:
        """Return the signed distances (T, B, N) of points (T, N, 3) from each bone, and the gradients (T, B, 3, N)."""
        rotations = poses.rotations[:, self.bones]
        local = rotations.mT @ (points.mT[:, None] - poses.joints[:, self.bones, :, None]) - self.centres
        within = local.clamp(-self.radii, self.radii)
        found = grid_sample(self.grids, (within / self.radii).permute(1, 0, 3, 2)[:, None], align_corners=True)
        found, beyond = found[:, :, 0].permute(2, 0, 1, 3), local - within
        return found[:, :, 0] + beyond.square().sum(2).sqrt(), rotations @ found[:, :, 1:]


@once
def body_of(rig: Rig) -> Body:
    return Body(rig)


def _own_field(whole: np.ndarray, is_own: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The distances and gradients (4, S, S, S) of the part that `is_own` marks, from the `whole` body's distances."""
    core = is_own & (whole <= max(whole[is_own].min(), 0))
    away = ndimage.distance_transform_edt(~core, steps) - whole.clip(0) - steps.max()
    field = whole + away.clip(0)
    return np.stack([field, *np.gradient(ndimage.gaussian_filter(field, 0.8, mode="nearest"), *steps)])
