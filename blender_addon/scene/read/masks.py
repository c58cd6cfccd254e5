"""Read a vertex group, or the selection, as weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...shared.errors import TransferError
from ..request import SELECTED


def read_mask(obj: Any, mesh: Any, group: str | None) -> np.ndarray | None:
    """Return the weights (V,) of a vertex group on the object's own or evaluated `mesh`, or None if it has none."""
    if group == SELECTED:
        selected = np.empty(len(mesh.vertices), bool)
        mesh.vertices.foreach_get("select", selected)
        return selected.astype(np.float32)
    if group is None or group not in obj.vertex_groups:
        return None
    index = obj.vertex_groups[group].index
    weights = [sum(each.weight for each in vertex.groups if each.group == index) for vertex in mesh.vertices]
    return np.array(weights, np.float32)


def check_mask(name: str, masks: Sequence[np.ndarray | None], group: str | None) -> None:
    """Raise an error unless one of the character's objects has vertices in the mask."""
    if group is None:
        return
    if all(mask is None for mask in masks):
        raise TransferError(f"'{name}' has no vertex group '{group}'")
    if not any(mask is not None and mask.any() for mask in masks):
        where = "selected" if group == SELECTED else f"in the group '{group}'"
        raise TransferError(f"'{name}' has no vertices {where}, so nothing would move")
