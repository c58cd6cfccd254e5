"""Numbered places on a character. Those with the same number on the source and on the target match."""

from typing import Any

import numpy as np

from .notes import read_versioned, write_versioned

PROPERTY = "dilo_landmarks"
FORMAT_VERSION = 1


def stored_landmarks(obj: Any) -> list[dict[str, Any]]:
    """Return each landmark's `number`, its local rest `place`, which outlasts edits, and the `vertex` to draw it at."""
    return read_versioned(obj, PROPERTY, FORMAT_VERSION).get("marks", [])


def store_landmarks(obj: Any, marks: list[dict[str, Any]]) -> None:
    write_versioned(obj, PROPERTY, FORMAT_VERSION, {"marks": marks})


def read_landmarks(obj: Any, vertices: np.ndarray) -> dict[int, int]:
    """Return the index of the nearest of the local `vertices` (V, 3) to each landmark, by its number."""
    marks = stored_landmarks(obj) if len(vertices) else []
    return {mark["number"]: int(np.square(vertices - mark["place"]).sum(1).argmin()) for mark in marks}
