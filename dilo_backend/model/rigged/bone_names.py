"""Match an artist's bone names to a canonical skeleton's."""

import re
from collections.abc import Sequence

import numpy as np

from dilo_backend.model.rigged.skeleton import LEFT, RIGHT, Skeleton

SIDES = {"l": LEFT, "left": LEFT, "r": RIGHT, "right": RIGHT}
# What rigging tools put around a bone's own name.
NOISE = re.compile(r"^.*[:|]|^(bip\d*|def|cc_base|j_bip(_c)?|mixamorig\d*)[ _-]", re.IGNORECASE)
# Some converters put a serial number after every name; then more than this share of the names end in one.
SERIAL, NUMBERED = re.compile(r"_\d+$"), 0.9
WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
DIGITS = ("thumb", "index", "middle", "ring", "pinky", "little")


def side_and_stem(name: str) -> tuple[str, str]:
    """Return "Left", "Right" or "", and the rest in lower case: ("Left", "index1") for "mixamorig:LeftHandIndex1"."""
    words = [word.lower() for word in WORDS.findall(NOISE.sub("", name))]
    side = next((SIDES[word] for word in words if word in SIDES), "")
    words = [word for word in words if word not in SIDES]
    if set(words) & set(DIGITS):
        words = [word.lstrip("0") for word in words if word not in ("hand", "finger", "f")]
    return side, "".join(words)


def named_bones(skeleton: Skeleton, names: Sequence[str]) -> np.ndarray:
    """Return, for each of a skeleton's bones (K,), the index in `names` of the bone that it is, or -1.

    A bone takes the first of its aliases, and then its own name, that no earlier bone has taken.
    """
    if set(skeleton.names) <= set(names):
        return np.array([names.index(name) for name in skeleton.names])
    if sum(bool(SERIAL.search(name)) for name in names) > NUMBERED * sum(map(bool, names)):
        names = [SERIAL.sub("", name) for name in names]
    free: dict[tuple[str, str], int] = {}
    for index, name in enumerate(names):
        free.setdefault(side_and_stem(name), index)
    found = np.full(len(skeleton), -1)
    for number, (name, bone) in enumerate(skeleton.bones.items()):
        side, stem = side_and_stem(name)
        stems = [*bone.aliases, stem]
        found[number] = next((free.pop((side, each)) for each in stems if (side, each) in free), -1)
    return found
