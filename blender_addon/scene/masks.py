"""Read a vertex group, or the selection, as weights."""

from typing import Any

import numpy as np

from ..errors import TransferError
from ..request import SELECTED


def read_mask(obj: Any, mesh: Any, group: str | None) -> np.ndarray | None:
    """A weight (V,) for each vertex of `mesh`, which is the object's own or an evaluated one."""
    if group is None:
        return None
    if group == SELECTED:
        selected = np.empty(len(mesh.vertices), bool)
        mesh.vertices.foreach_get("select", selected)
        weights = selected.astype(np.float32)
    elif group in obj.vertex_groups:
        index = obj.vertex_groups[group].index
        weights = np.array(
            [sum(each.weight for each in vertex.groups if each.group == index) for vertex in mesh.vertices], np.float32
        )
    else:
        raise TransferError(f"'{obj.name}' has no vertex group '{group}'")
    if not weights.any():
        where = "selected" if group == SELECTED else f"in the group '{group}'"
        raise TransferError(f"'{obj.name}' has no vertices {where}, so nothing would move")
    return weights
