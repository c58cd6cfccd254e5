"""Read the frames of a source that is bound by its own rig, or that is only a skeleton."""

import numpy as np
import torch

from dilo_backend.geometry.bones.bone_fit import BoneFit
from dilo_backend.geometry.bones.hierarchy import nearest_marked
from dilo_backend.geometry.rotations import nearest_rotation, rotate
from dilo_backend.geometry.surface import vertex_areas
from dilo_backend.once import once
from dilo_backend.registration.rig.rig import Rig
from dilo_backend.transfer.sources.bones import Tracked, Tracker
from dilo_backend.transfer.sources.probes import ProbeReader

VERTICES_PER_BONE = 20
# A matched bone is read unless another that turns with it has this many times its skin, as a twist bone may.
MATCHED_BONUS = 20


class SkinTracker(Tracker):
    """Inverts the artist's skinning, which gives the motion of the artist's bones exactly.

    A bone that the rig lacks is rigid with the one above it. Only a missing finger is left to its neighbours.
    """

    def __init__(self, rig: Rig) -> None:
        self.rig, skeleton, mesh, match = rig, rig.skeleton, rig.surface.mesh, rig.match
        skin = mesh.hints.skin
        assert match and skin
        rest = rig.surface.normalised(mesh.vertices)
        skinned, areas = np.flatnonzero(skin.weights.sum(0)), vertex_areas(rest, mesh.faces) + 1e-12
        self._fit = BoneFit(rest, skin.weights[:, skinned], areas, VERTICES_PER_BONE)
        self._read = ProbeReader(rig, self._fit.vertices)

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
        probes, vertices = self._read(frames)
        moments, centres = (each[:, self._bones] for each in self._fit(vertices))
        turns = nearest_rotation(moments / self._spreads + 1e-7 * torch.eye(3))
        joints = centres + rotate(turns, self.rig.joints - self._centres)
        return Tracked(turns, joints, self.trust[:, None, None] * turns / 3, probes)


def tracker_of(rig: Rig, survey: np.ndarray) -> Tracker:
    return _skin_tracker(rig) if rig.match else Tracker(rig, survey)


@once
def _skin_tracker(rig: Rig) -> SkinTracker:
    return SkinTracker(rig)
