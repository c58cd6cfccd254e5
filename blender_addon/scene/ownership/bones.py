"""Bones that are found again after they are renamed, and their pose before a transfer."""

from collections.abc import Collection, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from ..write.changes import assign

REST_POSE = {
    "location": (0, 0, 0), "rotation_euler": (0, 0, 0), "rotation_quaternion": (1, 0, 0, 0),
    "rotation_axis_angle": (0, 0, 1, 0), "scale": (1, 1, 1),
}  # fmt: skip


def bone_reference(rig: Any, name: str) -> dict[str, Any]:
    """Return what `referenced_bone` needs to find a bone again after it is renamed: its name and its rest position."""
    bone = rig.data.bones.get(name) if rig and rig.type == "ARMATURE" else None
    return {"name": name} | ({"ends": _ends(bone)} if bone else {})


def referenced_bone(rig: Any, reference: dict[str, Any]) -> str:
    """Return the current name of a bone."""
    if "ends" not in reference:
        return reference["name"]
    bones = rig.data.bones
    for candidates in filter(None, [bones.get(reference["name"])]), bones:
        for bone in candidates:
            if np.allclose(_ends(bone), reference["ends"], atol=1e-5):
                return bone.name
    return reference["name"]


def _ends(bone: Any) -> list[float]:
    return [*bone.head_local, *bone.tail_local]


def clear_pose(
    rig: Any, keyed: Collection[str], switches: Mapping[str, Mapping[str, float]], undo: ExitStack
) -> list[dict[str, Any]]:
    """Put all bones at rest, and set `switches`: custom properties by bone. Return what `restore_pose` needs."""
    before = []
    for bone in rig.pose.bones:
        values = {name: value for name, rest in REST_POSE.items() if (value := getattr(bone, name)[:]) != rest}
        own = switches.get(bone.name, {})
        if values or own or bone.name in keyed:
            properties = {name: bone[name] for name in own}
            before.append({"bone": bone_reference(rig, bone.name), "values": values, "properties": properties})
            _set_pose(bone, {}, own, undo)
    return before


def restore_pose(rig: Any, before: list[dict[str, Any]], undo: ExitStack) -> None:
    for each in before:
        if bone := rig.pose.bones.get(referenced_bone(rig, each["bone"])):
            _set_pose(bone, each["values"], each["properties"], undo)


def _set_pose(bone: Any, values: Mapping[str, Any], properties: Mapping[str, float], undo: ExitStack) -> None:
    for name, rest in REST_POSE.items():
        assign(bone, name, tuple(values.get(name, rest)), undo)
    for name in properties.keys() & bone.keys():
        undo.callback(bone.__setitem__, name, bone[name])
        bone[name] = properties[name]
