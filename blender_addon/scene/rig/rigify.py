"""Rigs that Rigify generated, whose deforming bones follow controls through layers of constraints."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import bpy
import numpy as np

from ...motion.quaternions import matrix_to_quaternion
from ...motion.skeleton import Skeleton, identities
from ...shared.errors import TransferError
from ..objects import any_object
from ..ownership.bones import clear_pose
from ..write.changes import Transaction
from .armature import location_axes, pose_matrices

DEFORMING, ORIGINAL = "DEF-", "ORG-"
# A limb's property that is one when it follows its FK controls.
FK_SWITCH = "IK_FK"
# Each round settles another layer of constraints. A human's head hangs on three.
MAX_ROUNDS, SETTLED = 6, 1e-4
# Frames between two turns of the interface.
BLOCK = 16


def is_generated(rig: Any) -> bool:
    """A rig that has been through glTF or FBX may keep its identifier, but not its constraints."""
    return "rig_id" in rig.data and any(bone.name.startswith(DEFORMING) and bone.constraints for bone in rig.pose.bones)


def deforming_bones(rig: Any, weighted: Iterable[str]) -> tuple[tuple[str, ...], np.ndarray]:
    """Return the weighted bones and the deforming ones above them, with their parents (J,) as in the metarig."""
    bones, parents = rig.data.bones, dict[str, str | None]()

    def add(name: str) -> None:
        above = (each.name.replace(ORIGINAL, DEFORMING, 1) for each in bones[name].parent_recursive)
        parent = next((each for each in above if each != name and each.startswith(DEFORMING) and each in bones), None)
        if parent and parent not in parents:
            add(parent)
        parents[name] = parent

    for name in weighted:
        add(name)
    names = tuple(parents)
    return names, np.array([names.index(parent) if parent else -1 for parent in parents.values()])


def controls(rig: Any, deforming: Sequence[str]) -> dict[str, str]:
    """Return the deforming bone that each FK control is to move as. The first of those bones is the hips."""
    bones, found = rig.data.bones, dict[str, str]()
    for name in (each for each in deforming if each.startswith(DEFORMING)):
        stem, dot, rest = name.removeprefix(DEFORMING).partition(".")
        at_joint = [each for each in ("neck", "head") if _share_joint(bones.get(each), bones[name])]
        if control := next(
            (each for each in (f"{stem}_fk{dot}{rest}", *at_joint, stem + dot + rest) if each in bones), ""
        ):
            found.setdefault(control, name)
    if "torso" not in bones:
        raise TransferError(f"The Rigify rig '{rig.name}' has no 'torso' control; choose a new armature")
    return found | {"torso": deforming[0]}


def fk_switches(rig: Any) -> dict[str, dict[str, float]]:
    return {bone.name: {FK_SWITCH: 1.0} for bone in rig.pose.bones if FK_SWITCH in bone}


def solved(
    name: str, skeleton: Skeleton, wanted: np.ndarray, is_control: np.ndarray
) -> Generator[None, None, np.ndarray]:
    """Return the bases (T, K, 4, 4) that bring the controls (K,) of the armature `name` to `wanted` (T, K, 4, 4).

    The bones between them have constraints that depend on the controls above. So Blender evaluates a guess, what those
    bones did is taken as their bases, and the controls are solved again.
    """
    bases = identities(*wanted.shape[:2])
    for run in (slice(start, start + BLOCK) for start in range(0, len(wanted), BLOCK)):
        with _bare_copy(any_object(name)) as (rig, layer):
            numbers = np.array([rig.pose.bones.find(each) for each in skeleton.names])
            for _ in range(MAX_ROUNDS):
                bases[run], posed = skeleton.solved(wanted[run], bases[run], is_control)
                shown = np.stack([_shown(rig, layer, numbers[is_control], each[is_control]) for each in bases[run]])
                shown = shown[:, numbers].astype(float)
                shown[..., :3, :3] /= np.linalg.norm(shown[..., :3, :3], axis=2, keepdims=True)
                if np.abs(shown - posed)[:, is_control, :3, :3].max() < SETTLED:
                    break
                bases[run, ~is_control] = skeleton.solved(shown, bases[run], np.ones_like(is_control))[0][
                    :, ~is_control
                ]
        yield
    return bases


def _share_joint(control: Any, bone: Any) -> bool:
    return bool(control) and (control.head_local - bone.head_local).length < 0.01 * bone.length


@contextmanager
def _bare_copy(original: Any) -> Iterator[tuple[Any, Any]]:
    """Yield a copy of an armature, at rest and in FK, with the view layer of a scene that holds nothing else."""
    scene, rig = bpy.data.scenes.new(".DiLO rig"), original.copy()
    try:
        rig.animation_data_create().use_tweak_mode = False
        rig.animation_data.action, rig.animation_data.use_nla, rig.hide_viewport = None, False, False
        scene.collection.objects.link(rig)
        for bone in rig.pose.bones:
            bone.rotation_mode = "QUATERNION"
        clear_pose(rig, (), fk_switches(rig), Transaction())
        yield rig, scene.view_layers[0]
    finally:
        bpy.data.batch_remove([rig, scene])


def _shown(rig: Any, layer: Any, numbers: np.ndarray, bases: np.ndarray) -> np.ndarray:
    """Return all bones' matrices (B, 4, 4) when those with these `numbers` (C,) have these bases (C, 4, 4)."""
    bones = rig.pose.bones
    for number, basis, quaternion in zip(numbers.tolist(), bases, matrix_to_quaternion(bases[:, :3, :3]), strict=True):
        bone = bones[number]
        bone.rotation_quaternion = quaternion
        bone.location = location_axes(bone.bone) @ basis[:3, 3]
    layer.update()
    return pose_matrices(rig.evaluated_get(layer.depsgraph))
