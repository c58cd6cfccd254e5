"""How far any point is from a posed character's body, which is all of it but the arms."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch.nn.functional import grid_sample

from dilo_backend.geometry.bones.hierarchy import nearest_marked
from dilo_backend.geometry.fields import lengths
from dilo_backend.geometry.shell.solid import nearest_labels, signed_distances, winding_numbers
from dilo_backend.model.rigged.mannequin import unposed
from dilo_backend.once import once
from dilo_backend.registration.rig.rig import Rig
from dilo_backend.transfer.passes.stage import Actor, Poses

SAMPLES = 12_000
# Cells in the whole body's grid, which makes them 2 cm wide for a person, and along each side of a bone's.
CELLS, SIDE = 130_000, 20
# As a share of the height: the room around the body and around each bone in their grids.
MARGIN = 0.06
# A hole in the surface, or a prop's thin skin, lowers the winding number nearby.
INSIDE = 0.45
# As shares of the height: a point is measured if it can be this near to a bone, and otherwise counts as this far.
NEAR, FAR = 0.008, 1.0


class Body:
    """A signed distance field for each of B `bones`, which moves rigidly with it. Lengths are its surface's.

    Within a bone, its field is the depth in the whole body, so that no crack opens between one bone and the next.
    What is thinner than a cell, such as a cape or a brim, is not solid.

    The bones' grids are stacked in one `atlas` (1, 4, B * S, S, S) of distances and gradients. `boxes` (B, 3, 4) take
    the surface's space to where each spans -1 to 1, which is twice `radii` (B, 3); it is `NEAR` only within `reach`.
    """

    def __init__(self, rig: Rig) -> None:
        skeleton, surface = rig.skeleton, rig.surface
        samples = surface.samples[np.flatnonzero(surface.samples.is_outer)[:SAMPLES]]
        weights = surface.cluster_reader(samples) @ rig.weights
        kept = ~np.append(skeleton.in_arm, True)[weights.argmax(1)]
        skin = torch.nn.functional.normalize(torch.from_numpy(weights[kept, :-1]).float(), 1)
        found = unposed(torch.from_numpy(samples.points[kept]), skin, rig.joints, rig.rotations, rig.reference_joints)
        points, normals = found[0].numpy(), np.vecmat(samples.normals[kept], found[1].numpy())
        joints = rig.reference_joints.numpy()
        # Collar bones and feet go with their parents.
        hosts, collars = np.arange(len(skeleton)), skeleton.parents[skeleton.limbs("arm")]
        for bone in np.union1d(collars[skeleton.twins[collars] != collars], np.flatnonzero(skeleton.in_foot)):
            hosts[bone] = hosts[skeleton.parents[bone]]
        owners = hosts[skin.argmax(1)]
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
        areas = 1 / (len(weights) * cell**2)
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
        fields, corners = np.stack(grids, 1).astype(np.float32), np.stack(boxes, 1).astype(np.float32)
        self.radii, near = (corners[1] - corners[0]) / 2, NEAR / MARGIN * margin
        # The gradients are by the box's coordinates. Nothing is near at its sides, so no point jumps in or out.
        fields[1:] *= self.radii.T[..., None, None, None]
        is_side = np.pad(np.zeros((SIDE - 2,) * 3, bool), 1, constant_values=True)
        fields[0][:, is_side] = fields[0][:, is_side].clip(near)
        self.atlas = torch.from_numpy(fields.transpose(0, 1, 4, 3, 2).reshape(1, 4, -1, SIDE, SIDE))
        places = np.abs(np.indices(is_side.shape) * 2 / (SIDE - 1) - 1) + 2 / (SIDE - 1)
        self.reach = np.array([places[:, each < near].max(1, initial=0) for each in fields[0]], np.float32)
        back = rig.rotations.numpy()[self.bones].mT
        shifts = joints[self.bones] - corners.mean(0) - np.matvec(back, rig.joints.numpy()[self.bones])
        self.boxes = np.dstack([back, shifts]) / self.radii[..., None]

    def sampled(self, places: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """Return the distances and gradients (4, P) at places (P, 3) in the boxes with some numbers (P,)."""
        within = places.clip(-1, 1)
        beyond = lengths((places - within) * self.radii.take(numbers, 0))
        count = len(self.bones)
        within[:, 2] = (within[:, 2] * (SIDE - 1) + (2 * numbers + 1 - count) * SIDE) / (count * SIDE - 1)
        found = grid_sample(self.atlas, torch.from_numpy(within[None, None, None]), align_corners=True).numpy()
        found[0, 0] += beyond
        return found[0, :, 0, 0]


@dataclass(frozen=True)
class Nearness:
    """The signed `distances` (T, A, B, N) of the arms' points from each of the body's bones."""

    distances: np.ndarray
    gradients: np.ndarray
    linear: np.ndarray

    def normals(self, weights: np.ndarray) -> np.ndarray:
        """Return the sums (T, A, 3, N) of the directions out of the bones, with weights (T, A, B, N)."""
        return self.linear.mT @ (self.gradients * weights[:, :, None]).reshape(*weights.shape[:2], -1, weights.shape[3])


class PosedBody:
    """An actor's body in T poses. Lengths are shares of its `height` on the stage."""

    def __init__(self, actor: Actor, poses: Poses, height: float) -> None:
        self.body = body = body_of(actor.bound)
        rig, bones, self.unit = actor.rig, body.bones, actor.rig.leg_length * height
        linear = self.unit * body.boxes[..., :3] @ rig.rotations.numpy()[bones] @ poses.rotations[:, bones].mT
        at_joints = np.matvec(body.boxes[..., :3], rig.joints.numpy()[bones]) + body.boxes[..., 3]
        shifts = at_joints - np.matvec(linear, poses.joints[:, bones] / height)
        self.matrices = np.concatenate([linear, shifts[..., None]], 3).swapaxes(1, 2).reshape(len(linear), 1, -1, 4)
        self.linear = self.matrices[..., :3] / self.unit

    def __call__(self, points: np.ndarray, wanted: np.ndarray | bool = False) -> Nearness:
        """Measure points (T, A, 4, N), which end in a one, from the bones that are `NEAR` or `wanted` (T, A, B, N)."""
        count, columns = len(self.body.bones), points.shape[3]
        places = (self.matrices @ points).reshape(*points.shape[:2], 3, -1)
        is_near = (np.abs(places) < self.body.reach.T.repeat(columns, 1)).all(2)
        pairs = np.flatnonzero(is_near.reshape(*points.shape[:2], count, columns) | wanted)
        arms, entries = np.divmod(pairs, count * columns)
        coordinates = (pairs + 2 * count * columns * arms) + count * columns * np.arange(3)[:, None]
        found = self.body.sampled(places.take(coordinates.T), entries // columns)
        distances, gradients = np.full(is_near.size, FAR, np.float32), np.zeros(places.size, np.float32)
        distances[pairs], gradients[coordinates] = found[0] / self.unit, found[1:]
        shape = points.shape[:2]
        return Nearness(distances.reshape(*shape, count, -1), gradients.reshape(*shape, 3, count, -1), self.linear)


@once
def body_of(rig: Rig) -> Body:
    return Body(rig)


def _own_field(whole: np.ndarray, is_own: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The distances and gradients (4, S, S, S) of the part that `is_own` marks, from the `whole` body's distances."""
    core = is_own & (whole <= max(whole[is_own].min(), 0))
    away = ndimage.distance_transform_edt(~core, steps) - whole.clip(0) - steps.max()
    field = whole + away.clip(0)
    return np.stack([field, *np.gradient(ndimage.gaussian_filter(field, 0.8, mode="nearest"), *steps)])
