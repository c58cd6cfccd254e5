"""Shaded meshes in Matplotlib, which needs no display."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from scipy.spatial.transform import Rotation

from dilo_backend.analysis.evaluation.metrics import centred
from dilo_backend.geometry.surface import point_normals, unit

GREY, BLUE, ORANGE = np.array([(0.78, 0.78, 0.78), (0.42, 0.62, 0.9), (0.96, 0.62, 0.3)])
# From the front, a little to the side and above. A mesh that is longer than tall is seen more from the side.
TURN, LONG_TURN, ELEVATION = -25, -60, 10
LIGHT, AMBIENT = unit(np.array([-0.3, -1, 0.5])), 0.3


def draw_meshes(
    panels: Sequence[Axes], meshes: Sequence[np.ndarray], faces: np.ndarray, colours: Sequence[np.ndarray]
) -> None:
    """Draw meshes (V, 3) with Z up at one scale, each in one colour (3,) or one per vertex (V, 3)."""
    width, length, height = np.ptp(np.stack(meshes), axis=1).mean(0)
    turn = LONG_TURN if length > 1.2 * max(width, height) else TURN
    view = Rotation.from_euler("zx", [turn, ELEVATION], degrees=True).as_matrix()
    seen = [centred(vertices @ view.T) for vertices in meshes]
    across, _, up = 1.03 * np.abs(np.stack(seen)).max((0, 1))
    for panel, vertices, colour in zip(panels, seen, colours, strict=True):
        if len(faces):
            panel.add_collection(_shaded(vertices, faces, colour), autolim=False)
        else:
            far_first = np.argsort(-vertices[:, 1])
            x, _, z = vertices[far_first].T
            panel.scatter(x, z, s=2, c=np.broadcast_to(colour, vertices.shape)[far_first])
        panel.set(xlim=(-across, across), ylim=(-up, up), aspect="equal")
        panel.set_axis_off()


def _shaded(vertices: np.ndarray, faces: np.ndarray, colour: np.ndarray) -> PolyCollection:
    lit = colour * (AMBIENT + (1 - AMBIENT) * np.abs(point_normals(vertices, faces) @ LIGHT))[:, None]
    far_first = faces[np.argsort(-vertices[faces, 1].mean(1))]
    shades = lit[far_first].mean(1).clip(0, 1)
    return PolyCollection(vertices[far_first][..., ::2], facecolors=shades, edgecolors=shades, linewidths=0.3)
