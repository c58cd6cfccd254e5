"""Gather the motion that the backend sends for a target's bones, and make keyframes of it."""

from collections.abc import Generator, Sequence

import numpy as np

from ..motion.compact import Blend
from ..motion.offsets import Offsets
from ..motion.skeleton import Skeleton, identities, rigid
from ..motion.skin import box_corners
from ..motion.thinning import KEYED_SHARE, Keyframes, thinned
from ..motion.travel import travel
from ..scene.objects import any_object, transformed
from ..scene.read.target import Part, Target
from ..scene.request import Request
from ..scene.rig import rigify
from ..scene.rig.bone_keys import BoneKeys
from ..scene.rig.new_rig import NewRig
from ..scene.rig.own_rig import OwnRig
from ..scene.write.animation import Baked, Bones
from ..scene.write.verify import BonePlaces, Expectation
from ..shared.wire import Message
from .frames import blended, checked_rows, receive_offsets, slack

# As a share of the height. Rigify bends its neck and spine as curves, whose joints no control places exactly.
RIGIFY_SLACK = 0.03
# The share of the tolerance that goes to shape keys on top of bones.
CORRECTIVES = 0.5


class NewRigFrames:
    """The frames of a new armature, and perhaps `offsets` for what its bones cannot do. The methods are `Frames`'s."""

    needs = "armature"

    def __init__(self, target: Target, request: Request) -> None:
        self.target, self.request = target, request
        self.offsets = Offsets(request.rows[-1].stop, target.vertex_count)
        self.rotations: list[np.ndarray] = []
        self.roots: list[np.ndarray] = []

    def view(self, expressive: bool) -> Message:
        return {"view": "armature", "correctives": expressive or self.request.keying.residual}

    def receive(self, chunk: slice, reply: Message) -> None:
        self.rotations.append(reply["rotations"])
        self.roots.append(reply["root"])
        receive_offsets(self.offsets, self.target, chunk, reply["correctives"])

    def keyed(self, armature: Message) -> Generator[None, None, Baked]:
        target, request, rig = self.target, self.request, NewRig.of(self.target, armature)
        skeleton, rows, driven = rig.skeleton, checked_rows(request), np.ones(len(rig.skeleton.names), bool)
        rotations, roots = np.concatenate(self.rotations).astype(float), np.concatenate(self.roots).astype(float)
        centre = roots + rotations[:, 0] @ (target.shape.vertices.mean(0) - armature["joints"][0])
        roots -= rig.origin + _travel(centre, request, target)
        wanted = rigid(rotations @ skeleton.rest[:, :3, :3], roots[:, None])
        bases, posed = skeleton.solved(wanted, identities(*wanted.shape[:2]), driven)
        yield
        points = rig.skin.points_of(target.shape.vertices, len(driven))
        for prop, bone in rig.holders.items():
            if bone is not None:
                points[bone] = np.concatenate([points[bone], box_corners(prop.standing)])
        corners = _corners(points, rig.world @ skeleton.rest)
        motions = rig.world @ posed[rows] @ np.linalg.inv(rig.world @ skeleton.rest)
        places = {part: self._places(rig, part, motions, rows) for part in target.columns}

        has_keys = bool(self.offsets.moving.any())
        tolerance = request.keying.allowance * target.height
        keyframes = yield from _keyframes(skeleton, bases, corners, request, tolerance * (1 - CORRECTIVES * has_keys))
        blend, deformed = Blend(np.zeros((0, 0, 3))), list[Part]()
        if has_keys:
            blend, deformed, _ = yield from blended(self.offsets, target, request.keying, CORRECTIVES)
        within = slack(target, tolerance)
        expected = Expectation([request.frames[row] for row in rows], places, within)
        bones = Bones(
            rig, BoneKeys(skeleton, keyframes, driven), [BonePlaces(skeleton.names, corners, posed[rows], within)]
        )
        return Baked(target, {}, blend, deformed, True, expected, bones)

    def _places(self, rig: NewRig, part: Part, motions: np.ndarray, rows: Sequence[int]) -> np.ndarray:
        """Return where a part's vertices, or else its pivot, are (N, V, 3) under the bones' motions (N, K, 4, 4)."""
        if part in rig.holders:
            bone = rig.holders[part]
            return np.stack([transformed(part.standing, np.eye(4) if bone is None else each[bone]) for each in motions])
        columns = self.target.columns[part]
        offsets = (self.offsets.frame(row)[columns] for row in rows)
        return np.stack([rig.skin[columns].moved(part.standing + a, b) for a, b in zip(offsets, motions, strict=True)])


class OwnRigFrames:
    """The frames of the target's own armature: each bone's world-space motion from rest."""

    needs = None

    def __init__(self, target: Target, request: Request, rig: OwnRig) -> None:
        self.target, self.request, self.rig = target, request, rig
        self.motions: list[np.ndarray] = []

    def view(self, _expressive: bool) -> Message:
        return {"view": "own"}

    def receive(self, _chunk: slice, reply: Message) -> None:
        self.motions.append(reply["matrices"])

    def keyed(self, _bound: Message) -> Generator[None, None, Baked]:
        target, request, rig, skeleton = self.target, self.request, self.rig, self.rig.skeleton
        motions, rows, driven = np.concatenate(self.motions).astype(float), checked_rows(request), rig.follows >= 0
        points = rig.skin.points_of(target.shape.vertices, len(rig.names))
        sums = np.array([(*own.sum(0), len(own)) for own in points])
        motions[..., :3, 3] -= _travel(
            np.einsum("tjik,jk->ti", motions[:, :, :3], sums) / sums[:, 3].sum(), request, target
        )[:, None]
        motions = np.linalg.inv(rig.world) @ motions @ rig.world
        wanted, scale = motions[:, rig.follows] @ skeleton.rest, np.cbrt(abs(np.linalg.det(rig.world)))
        yield
        if rig.is_rigify:
            bases = yield from rigify.solved(rig.name, skeleton, wanted, driven)
        else:
            bases = skeleton.solved(wanted, identities(*wanted.shape[:2]), driven)[0]
        corners = _corners(
            [points[bone] if bone >= 0 else np.zeros((0, 3)) for bone in rig.follows], rig.world @ skeleton.rest
        )
        tolerance = request.keying.allowance * target.height
        keyframes = yield from _keyframes(skeleton, bases, corners, request, tolerance / scale)

        names = tuple(name for name, is_driven in zip(skeleton.names, driven, strict=True) if is_driven)
        posed = skeleton.posed(bases[rows])[:, driven]
        places = [BonePlaces(names, corners[driven], posed, slack(target, tolerance) / scale)]
        if rig.is_rigify:
            joints = np.zeros((len(rig.names), 1, 3))
            places.append(BonePlaces(rig.names, joints, motions[rows] @ rig.rest, RIGIFY_SLACK * target.height / scale))
        switches = rigify.fk_switches(any_object(rig.name)) if rig.is_rigify else {}
        keys = BoneKeys(skeleton, keyframes, driven, switches, rig.held, keeps_constraints=rig.is_rigify)
        expected = Expectation([request.frames[row] for row in rows], {}, 0)
        return Baked(target, {}, Blend(np.zeros((0, 0, 3))), [], True, expected, Bones(rig, keys, places))


def _travel(centre: np.ndarray, request: Request, target: Target) -> np.ndarray:
    """Return the part (T, 3) of the path of the target's centre (T, 3) that is to be left out."""
    if not request.keying.in_place:
        return np.zeros_like(centre)
    home = target.shape.vertices.mean(0)
    return np.concatenate([travel(centre[rows], home, target.height) for rows in request.rows])


def _corners(points: Sequence[np.ndarray], rest: np.ndarray) -> np.ndarray:
    """Return the box (K, 8, 3) around each bone's world-space points, in the space of its `rest` matrix (K, 4, 4)."""
    return np.stack([box_corners(transformed(*each)) for each in zip(points, np.linalg.inv(rest), strict=True)])


def _keyframes(
    skeleton: Skeleton, bases: np.ndarray, corners: np.ndarray, request: Request, tolerance: float
) -> Generator[None, None, Keyframes]:
    takes = []
    for rows, span in zip(request.rows, request.spans, strict=True):
        takes.append(
            (yield from thinned(skeleton, bases[rows], np.array(span, float), corners, KEYED_SHARE * tolerance))
        )
    return Keyframes.joined(takes)
