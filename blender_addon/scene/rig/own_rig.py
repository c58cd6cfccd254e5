"""Read the armature that a character has: its bones, and their weights on its body."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...motion.skeleton import Skeleton
from ...motion.skin import Skin
from ...shared.errors import TransferError
from ..fingerprints import bones_digest
from ..objects import any_object, edited_error, evaluated, settled_object, stand_in
from ..playback import DELTA_PATHS, SCALE_PATHS, TRANSFORM_PATHS, animated_paths
from ..read.placement import riding
from ..read.seams import mirrors, show_basis
from ..read.target import Part, Target
from ..vertex_groups import Weights, read_weights
from . import rigify
from .armature import skeleton_of

# Axes whose lengths differ by less than this share are scaled alike.
EVEN_SCALE = 1e-3


@dataclass(frozen=True, eq=False)
class OwnRig:
    """An armature with the matrix `world` (4, 4), and the J bones that move the body, each after its parent.

    names, parents, rest: of those bones, and of all above them. `rest` (J, 4, 4) is in the armature's space.
    skin: their weights on the body.
    skeleton: the bones that get keyframes, and all above them. Each `follows` (K,) one of the J, or is -1.
    held: the values of the armature's own transform, by data path, where that is animated.
    """

    name: str
    digest: str
    world: np.ndarray
    names: tuple[str, ...]
    parents: np.ndarray
    rest: np.ndarray
    skin: Skin
    skeleton: Skeleton
    follows: np.ndarray
    held: dict[str, tuple[float, ...]]
    is_rigify: bool

    def in_scene(self) -> Any:
        """Return the armature, whose bones must not have been edited since it was read."""
        if bones_digest(rig := settled_object(self.name, "ARMATURE")) != self.digest:
            raise edited_error(self.name)
        return rig


def read_own_rig(target: Target) -> OwnRig:
    rig = _armature_of(target)
    every = rig.data.bones.keys()
    parts = [_weights(part, rig, every, target.columns[part].start) for part in target.body]
    weights = Weights(*map(np.concatenate, zip(*parts, strict=True)))
    if not (weighted := [every[bone] for bone in np.unique(weights.bones)]):
        raise TransferError(f"No bone of '{rig.name}' has weights on '{target.name}'; choose a new armature")
    if is_rigify := rigify.is_generated(rig):
        names, parents = rigify.deforming_bones(rig, weighted)
        leaders = rigify.controls(rig, names)
        skeleton = skeleton_of(rig, leaders)
    else:
        skeleton = skeleton_of(rig, weighted)
        names, parents, leaders = skeleton.names, skeleton.parents, {name: name for name in skeleton.names}
    numbers = {name: number for number, name in enumerate(names)}
    bones = np.array([numbers.get(name, -1) for name in every])[weights.bones]
    moving = animated_paths(rig) & (TRANSFORM_PATHS | DELTA_PATHS | SCALE_PATHS)
    return OwnRig(
        name=rig.name,
        digest=bones_digest(rig),
        world=np.array(rig.matrix_world, float),
        names=names,
        parents=parents,
        rest=np.array([rig.data.bones[name].matrix_local for name in names], float),
        skin=weights._replace(bones=bones).skin(len(target.shape.vertices)),
        skeleton=skeleton,
        follows=np.array([numbers[leaders[name]] if name in leaders else -1 for name in skeleton.names]),
        held={path: getattr(rig, path)[:] for path in sorted(moving)},
        is_rigify=is_rigify,
    )


def check_deforms(rig: Any, objects: list[Any]) -> None:
    """Raise an error if one of the objects would not show what the armature does."""
    for obj in objects:
        own = [each for each in obj.modifiers if each.type == "ARMATURE" and each.object == rig]
        if own and not any(each.show_viewport for each in own):
            raise TransferError(f"The modifier '{own[0].name}' of '{obj.name}' is off; switch it on")


def _armature_of(target: Target) -> Any:
    rigs = {part.name: rig for part in (target.main, *target.body) if (rig := _mover(any_object(part.name)))}
    if not rigs:
        raise TransferError(f"'{target.name}' has no armature of its own; choose a new armature, or press Rig")
    rig, *others = dict.fromkeys(rigs.values())
    if others:
        raise TransferError(f"'{target.name}' is on two armatures, '{rig.name}' and '{others[0].name}'; join them")
    if rig.library:
        raise TransferError(f"'{rig.name}' is linked from another file; use Object > Library Override > Make on it")
    lengths = np.linalg.svd(np.array(rig.matrix_world)[:3, :3], compute_uv=False)
    if np.ptp(lengths) >= EVEN_SCALE * lengths[0]:
        raise TransferError(f"'{rig.name}' is scaled unevenly, which shears its bones as they turn; apply its scale")
    return rig


def _mover(obj: Any) -> Any:
    """An earlier transfer may have switched the modifier off."""
    modifiers = [each for each in obj.modifiers if each.type == "ARMATURE" and each.object]
    if modifiers:
        return max(modifiers, key=lambda each: each.show_viewport).object
    return rides[0] if (rides := riding(obj)) else None


def _weights(part: Part, rig: Any, bones: list[str], start: int) -> Weights:
    """Return a part's weights, with its vertices counted from `start`. One that rides on a bone is all that bone's."""
    obj, count = any_object(part.name), len(part.local.vertices)
    if not any(each.type == "ARMATURE" and each.object == rig for each in obj.modifiers):
        count, bone = (count, bones.index(rides[1])) if (rides := riding(obj)) else (0, 0)
        return Weights(start + np.arange(count), np.full(count, bone), np.ones(count))
    if mirrors(obj):
        with stand_in(obj) as copy:
            show_basis(copy, mirrors(obj))
            weights = read_weights(obj, evaluated(copy).data, bones)
    else:
        weights = read_weights(obj, obj.data, bones)
    counts = np.array([bone.use_deform for bone in rig.data.bones])[weights.bones]
    return Weights(start + weights.vertices[counts], weights.bones[counts], weights.weights[counts])
