"""Motion capture in Biovision's BVH format."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from blender_addon.shared.limits import check_size
from dilo_backend.data.bare import bare_clip
from dilo_backend.data.mesh import Clip
from dilo_backend.data.skin import Skin
from dilo_backend.errors import InputError, reading
from dilo_backend.geometry.bones.hierarchy import world_matrices

MOTION = re.compile(r"\bMOTION\s+Frames\s*:\s*(\d+)\s+Frame\s+Time\s*:\s*(\S+)", re.IGNORECASE)
# A joint's name runs to its brace, and may hold spaces.
STATEMENT = re.compile(
    r"\b(?:ROOT|JOINT)\s+(?P<joint>[^{]*?)\s*\{|(?P<end>\bEnd\s+Site)[^{]*\{|\bOFFSET(?P<offset>(?:\s+[^\s}]+){3})"
    r"|\bCHANNELS\s+\d+(?P<channels>(?:\s+[XYZ](?:position|rotation))*)|\}",
    re.IGNORECASE,
)
# A frame time is written with few digits, so a rate this near to a whole number is that number.
WHOLE_RATE = 3e-4


@dataclass
class Joint:
    name: str
    parent: int
    offset: np.ndarray = field(default_factory=lambda: np.zeros(3))
    channels: list[str] = field(default_factory=list)


def read_bvh(path: Path) -> Clip:
    """Return the clip of the skeleton's stick figure, in the file's own axes and units. End sites are bones too."""
    with reading(path, "a BVH file"):
        text = path.read_text("utf-8-sig", errors="replace")
        if not (motion := MOTION.search(text)):
            raise ValueError("it has no MOTION with its 'Frames:' and 'Frame Time:'")
        joints, count, step = _hierarchy(text[: motion.start()]), int(motion[1]), float(motion[2])
        check_size(str(path), InputError, frames=count)
        if not count or not step > 0:
            raise ValueError(f"it has {count} frames of {step:g} seconds")
        values, width = np.array(text[motion.end() :].split(), float), sum(len(each.channels) for each in joints)
        if len(values) != count * width:
            raise ValueError(f"it has {len(values):,} numbers, where {count} frames of {width} channels are announced")
        parents, rest = np.array([each.parent for each in joints]), np.tile(np.eye(4), (len(joints), 1, 1))
        rest[:, :3, 3] = [each.offset for each in joints]
        posed = world_matrices(_posed(joints, rest, values.reshape(count, width)), parents)
        rest = world_matrices(rest, parents)
        skin = Skin.bare(tuple(each.name for each in joints), parents, rest[:, :3, 3])
        rate = round(1 / step) if abs(round(1 / step) * step - 1) < WHOLE_RATE else 1 / step
        return bare_clip(skin, posed @ np.linalg.inv(rest), rate, str(path))


def _hierarchy(text: str) -> list[Joint]:
    joints, opened = list[Joint](), [-1]
    for statement in STATEMENT.finditer(text):
        if statement.lastgroup != "joint" and len(opened) == 1:
            raise ValueError(f"its '{statement[0].split()[0]}' lies outside any joint")
        match statement.lastgroup:
            case "joint" | "end":
                name = statement["joint"] if statement["end"] is None else f"{joints[opened[-1]].name} end"
                joints.append(Joint(name, opened[-1]))
                opened.append(len(joints) - 1)
            case "offset":
                joints[opened[-1]].offset = np.array(statement["offset"].split(), float)
            case "channels":
                joints[opened[-1]].channels = statement["channels"].lower().split()
            case _:
                opened.pop()
    if not joints or len(opened) > 1:
        raise ValueError("its HIERARCHY has no ROOT, or a brace that is not closed")
    return joints


def _posed(joints: list[Joint], rest: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return the transforms (T, J, 4, 4) relative to the parents. A position replaces the offset."""
    local, columns = np.tile(rest, (len(values), 1, 1, 1)), iter(values.T)
    for number, joint in enumerate(joints):
        for channel, column in zip(joint.channels, columns, strict=False):
            if channel.endswith("position"):
                local[:, number, "xyz".index(channel[0]), 3] = column
            else:
                local[:, number, :3, :3] @= Rotation.from_euler(channel[0], column[:, None], degrees=True).as_matrix()
    return local
