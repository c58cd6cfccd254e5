"""The transfer between two meshes that are bound to one named skeleton."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from dilo_backend.data.mesh import Clip
from dilo_backend.geometry.rotations import rotate
from dilo_backend.model.dilo import Model
from dilo_backend.registration.rig.cloth import dressed
from dilo_backend.registration.rig.rig import Rig
from dilo_backend.threads import using_threads
from dilo_backend.transfer.decoding.bones import BoneDecoder
from dilo_backend.transfer.decoding.residual import SkinResidual
from dilo_backend.transfer.floor import Floor
from dilo_backend.transfer.passes.arms import Arms
from dilo_backend.transfer.passes.cape import CapeSwing
from dilo_backend.transfer.passes.feet import Feet, shown_feet
from dilo_backend.transfer.passes.neck_and_tail import NeckAndTail
from dilo_backend.transfer.passes.stage import Poses, Seen, on_stage
from dilo_backend.transfer.passes.toes import Toes
from dilo_backend.transfer.result import Motion
from dilo_backend.transfer.skinning.bones import bone_binding
from dilo_backend.transfer.sources.bare import bare_home
from dilo_backend.transfer.sources.bones import Tracked
from dilo_backend.transfer.sources.frames import Frames
from dilo_backend.transfer.sources.skinned import tracker_of
from dilo_backend.transfer.sources.unrested import seen_in_all_frames, world_axes


class BoneTransfer:
    """Tracks the source's bones, decodes the target's pose, corrects its contacts, and adds the residual."""

    @using_threads(1)  # Its operations are so small that more threads only wait for each other.
    def __init__(self, model: Model, source: Rig, target: Rig, survey: Clip, contacts: bool) -> None:
        assert model.rigging
        target = dressed(target)
        frames, self.track = survey.vertices, tracker_of(source, survey.vertices)
        home, axes = frames if survey.rest is None else survey.rest[None], source.axes
        if survey.rest is None:
            if len(frames) > 1 and not (source.is_standing or source.match):
                self.track = tracker_of(
                    seen_in_all_frames(model.rigging, self.track.rig, frames, self.track(frames)), frames
                )
            trunk_ups = (self.track(frames).turns @ self.track.rig.rotations)[:, 0, :, 2]
            axes = world_axes(frames, trunk_ups, survey.hints, target.axes[:, 2])
        bound, source, self.pieces = source, self.track.rig, bone_binding(target)
        self.decode, surveyed = BoneDecoder(model, self.track, target), self.track(frames)
        self.residual = None if survey.hints.is_bare else SkinResidual(source, surveyed, target, bound)
        home = bare_home(source, frames, axes[:, 2].numpy()) if survey.hints.is_bare else home

        counted = source.meets_floor, target.meets_floor
        scale = target.leg_length * target.surface.size / (source.leg_length * source.surface.size)
        self.floor = Floor(home, self.pieces.binding, (axes[:, 2].numpy(), target.axes[:, 2].numpy()), counted, scale)
        self.source = on_stage(source, bound, axes, self.track(home[:1]).joints[0, 0], self.floor.source_level)
        self.target = on_stage(target, target, target.axes, target.joints[0], self.floor.level)
        plants = contacts and len(shown_feet(self.source, self.target))
        self.feet = Feet(self.source, self.target, self._seen(surveyed, frames)) if plants else None
        self.passes: list[Callable[[Seen, Poses], Poses]] = [Toes(self.source, self.target)]
        if self.feet:
            self.passes.append(self.feet)
        if contacts:
            self.passes.append(NeckAndTail(self.target))
        if contacts and len(target.skeleton.limb_bones("arm")):
            self.passes.append(Arms(self.source, self.target))
        if target.cape:
            self.passes.append(CapeSwing(self.target))

    def __call__(self, frames: np.ndarray) -> Motion:
        tracked = self.track(frames)
        source = self._seen(tracked, frames)
        poses = self.target.posed((self.source.axes.T @ self.decode(tracked)).numpy(), source.joints[:, 0])
        for correct in self.passes:
            poses = correct(source, poses)
        return self.motion(poses, frames, tracked, self.feet.standing(source) if self.feet else 0)

    def motion(
        self, poses: Poses, frames: np.ndarray, tracked: Tracked | None = None, standing: np.ndarray | float = 0
    ) -> Motion:
        """Return the target's poses in its own space and on its floor, with the residual of what was `tracked`."""
        rig, bones = self.target.rig, self.pieces.binding.bones
        assert bones
        turns = self.target.axes @ torch.from_numpy(poses.rotations) @ torch.from_numpy(bones.axes).mT
        joints = torch.from_numpy(rig.to_world(self.target.off_stage(poses.joints)))
        rest_root = torch.from_numpy(self.pieces.binding.joints[0])
        back = turns[:, :1].mT
        local, offsets = back @ turns, rotate(back, joints - joints[:, :1]) + rest_root
        root = torch.eye(4).repeat(len(turns), 1, 1)
        root[:, :3, :3], root[:, :3, 3] = turns[:, 0], joints[:, 0] - rotate(turns[:, 0], rest_root)
        parts = self._with_scenery(local, offsets, root)
        root[:, :3, 3] += torch.from_numpy(
            self.floor.lift(frames, parts.rotations.numpy(), parts.positions.numpy(), root[:, :3].numpy(), standing)
        )
        parts = self._with_scenery(local, offsets, root)
        skin = self.residual(tracked, local[:, : len(rig.skeleton)]) if tracked and self.residual else None
        return Motion(self.pieces.binding, parts.rotations.numpy(), parts.positions.numpy(), root.numpy(), None, skin)

    def _seen(self, tracked: Tracked, frames: np.ndarray) -> Seen:
        return self.source.seen(tracked.turns @ self.source.rig.rotations, tracked.joints, frames)

    def _with_scenery(self, rotations: Tensor, joints: Tensor, root: Tensor) -> Frames:
        """All the binding's parts. Scenery undoes the root's motion, and so stays where it is."""
        back, rest_root = root[:, None, :3, :3].mT, torch.from_numpy(self.pieces.binding.joints[0])
        still = rotate(back, rest_root - root[:, None, :3, 3])
        return self.pieces(Frames(torch.cat([joints, still], 1), torch.cat([rotations, back], 1)))
