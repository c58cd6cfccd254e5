"""Add landmarks where a character shows now, in whatever pose, and remove them."""

from itertools import count
from typing import Any

import numpy as np

from ..compat import mesh_positions
from ..landmarks import store_landmarks, stored_landmarks
from ..objects import evaluated, scene_object, transformed
from ..ownership.shape_keys import animated_keys
from ..read.shape import modelled, shaping
from ..request import Character


def landmark_numbers(character: Character) -> set[int]:
    return {mark["number"] for name in character.parts for mark in stored_landmarks(scene_object(name))}


def add_landmark(character: Character, obj: Any, place: Any) -> int:
    """Mark the vertex nearest to a world-space `place`, and return its number: the lowest that is free."""
    shown = mesh_positions(evaluated(obj).data)
    vertex = int(np.square(transformed(shown, obj.matrix_world) - place).sum(1).argmin())
    rest, taken = modelled(obj, shaping(obj), animated_keys(obj)).vertices, landmark_numbers(character)
    number = next(each for each in count(1) if each not in taken)
    mark = {"number": number, "vertex": vertex, "place": (rest if len(rest) == len(shown) else shown)[vertex].tolist()}
    store_landmarks(obj, [*stored_landmarks(obj), mark])
    return number


def remove_landmarks(obj: Any, number: int | None = None) -> None:
    """Remove an object's landmark `number`, or all of them."""
    store_landmarks(obj, [mark for mark in stored_landmarks(obj) if number not in (None, mark["number"])])
