"""A picture of a mesh with its armature."""

from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from blender_addon.shared.output import replacing
from dilo_backend.data.mesh import Mesh
from dilo_backend.geometry.surface import area_vectors, unit
from dilo_backend.transfer.armature import Armature

# Drawing is slow, and more triangles than this show no more.
MAX_TRIANGLES = 200_000


def draw_joints(path: Path, mesh: Mesh, armature: Armature) -> None:
    """Draw the character from its front and from its left, coloured by its skin weights, with its bones on top."""
    left, back, up = armature.axes[0].T
    faces = mesh.faces[:: len(mesh.faces) // MAX_TRIANGLES + 1]
    palette = colormaps["tab20"](np.arange(len(armature.names)) * 3 % 20)[:, :3]
    colours = np.einsum("vk,vkc->vc", armature.weights, palette[armature.bones])[faces].mean(1)
    normals, figure = unit(area_vectors(mesh.vertices, faces)), Figure((12, 8), layout="constrained")
    for plot, title, view in zip(
        figure.subplots(1, 2), ("Front", "Left"), ((left, up, back), (back, up, -left)), strict=True
    ):
        axes = np.stack(view, 1)
        corners = mesh.vertices[faces] @ axes
        order = np.argsort(-corners[..., 2].mean(1))
        shaded = (colours * (0.55 + 0.45 * np.abs(normals @ axes[:, 2:]))).clip(0, 1)[order]
        plot.add_collection(PolyCollection(corners[order, :, :2], facecolors=shaded, edgecolors=shaded, linewidths=0.2))
        bones = np.stack([armature.joints, armature.tails], 1) @ axes[:, :2]
        plot.add_collection(LineCollection(bones, colors="black", linewidths=1.2))
        plot.scatter(*bones[:, 0].T, s=14, c="white", edgecolors="black", zorder=3)
        plot.set(title=title, aspect="equal")
        plot.set_axis_off()
    with replacing(path) as draft:
        figure.savefig(draft, format="png")
