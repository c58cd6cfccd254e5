"""Which objects give and take a set of shape keys together."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .characters import alone, character_of
from .objects import scene_object, transformed
from .read.key_source import key_names
from .request import Character

# Eyes, brows and teeth are less than this share of their head's height, and stand out of it by less than the second.
FEATURE_HEIGHT, FEATURE_MARGIN = 0.4, 0.1


def keyed_together(obj: Any, but: Sequence[Any] = ()) -> Character:
    """Return a source with those meshes of its character that have keys of the same names. It comes first."""
    names = set(key_names(obj))
    others = [scene_object(name) for name in character_of(obj).parts if name != obj.name]
    return Character(
        obj.name, (obj.name, *(each.name for each in others if each not in but and names & set(key_names(each))))
    )


def key_targets(objects: Sequence[Any], source: Any) -> list[Character]:
    """Return the characters of the objects. One that belongs to the source's own, such as a beard, stands alone."""
    own = character_of(source).parts if source else ()
    found = dict.fromkeys(alone(obj) if obj.name in own else character_of(obj) for obj in objects)
    boxes = {each: _box(each) for each in found}
    heads: dict[Character, list[str]] = {}
    # Loose eyes and teeth, with no parent and no armature, join the head that they lie in.
    for each in sorted(found, key=lambda each: -np.ptp(boxes[each][:, 2])):
        holders = (head for head in heads if _is_feature(boxes[each], boxes[head]) and each.name not in own)
        heads.setdefault(next(holders, each), []).extend(each.parts)
    return [Character(each.name, tuple(dict.fromkeys(heads[each]))) for each in found if each in heads]


def _box(character: Character) -> np.ndarray:
    objects = map(scene_object, character.parts)
    corners = np.concatenate([transformed(np.array(obj.bound_box, np.float32), obj.matrix_world) for obj in objects])
    return np.stack([corners.min(0), corners.max(0)])


def _is_feature(box: np.ndarray, head: np.ndarray) -> bool:
    height = np.ptp(head[:, 2])
    margin = FEATURE_MARGIN * height
    within = (box[0] > head[0] - margin).all() and (box[1] < head[1] + margin).all()
    return bool(within and np.ptp(box[:, 2]) < FEATURE_HEIGHT * height)
