"""Where no model fits, the source itself stands in as the template."""

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components
from scipy.spatial import ConvexHull, KDTree, distance_matrix
from torch import Tensor

from dilo_backend.geometry.axes import UP_AXES, yaw
from dilo_backend.geometry.graph import adjacency, unique_edges
from dilo_backend.model.template import Template
from dilo_backend.registration.fit import Fits
from dilo_backend.registration.prepare import Surface
from dilo_backend.registration.registration import Registration
from dilo_backend.registration.starts import agrees_with

VERTICES = 1536
# Normals count this much when points are joined: the faces of a fin stay apart, but meet around its rim.
NORMAL_LENGTH = 0.012
# The share of the height that touches the floor, and how much likelier each of UP_AXES is to be up.
SOLE_HEIGHT = 0.05
UP_ODDS = (1.0, 0.4, 0.05, 0.05, 0.05, 0.05)
# Most characters are modelled standing on the plane through the origin.
FLOOR_ODDS = 4


def stand_in(surface: Surface) -> Registration:
    """An even, connected template of a surface, whatever its own triangles are like, registered to it."""
    samples = np.concatenate([surface.points, NORMAL_LENGTH * surface.normals], 1)
    chosen = _spread(torch.from_numpy(samples), min(VERTICES, len(samples)))
    points = surface.points[chosen]
    # Each sample joins the three vertices nearest to it, wound to face its way.
    faces = np.asarray(KDTree(samples[chosen]).query(samples, 3)[1])
    first, second, third = points[faces.T]
    backwards = (np.cross(second - first, third - first) * surface.normals).sum(1) < 0
    faces[backwards] = faces[backwards, ::-1]
    faces = faces[np.unique(np.sort(faces), axis=0, return_index=True)[1]]

    rotation = upright(surface)
    vertices = torch.from_numpy(points) @ rotation
    template = Template(vertices.numpy(), _bridged(points, faces), chosen, topology="")
    return Registration(surface, template, placement(rotation), vertices, vertices, torch.from_numpy(points), 0, 0)


def placement(rotation: Tensor) -> Fits:
    """A fit without codes, which only turns."""
    return Fits(torch.zeros(1, 0), torch.zeros(1, 0), rotation[None], torch.ones(1), torch.zeros(1, 3))


def upright(surface: Surface) -> Tensor:
    """The rotation that takes Z to the axis along which the surface has the widest footing, or that its hints name."""

    def footing(rotation: Tensor) -> float:
        points = surface.points @ rotation.numpy()
        low, sole = points[:, 2].min(), SOLE_HEIGHT * np.ptp(points[:, 2])
        lowest = points[points[:, 2] <= low + sole, :2]
        # The small triangle gives a single point a hull too.
        hull = ConvexHull(np.concatenate([lowest, lowest[0] + 0.03 * np.array([(1, 0), (0, 1), (-1, -1)])]))
        on_floor = abs(low + surface.centre @ rotation[:, 2].numpy() / surface.size) < sole
        return hull.volume**0.5 * (FLOOR_ODDS if on_floor else 1)

    hints = surface.mesh.hints
    ups = UP_AXES[np.argsort([-odds * footing(rotation) for odds, rotation in zip(UP_ODDS, UP_AXES, strict=True)])]
    ways = (ups[:, None] @ yaw(torch.arange(4) * torch.pi / 2).round()).flatten(0, 1)
    return ways[agrees_with(hints, ways)][0]


def _spread(points: Tensor, count: int) -> np.ndarray:
    """Indices of points, each the farthest from those before it."""
    columns, distance, chosen = points.T.contiguous(), torch.full((len(points),), torch.inf), [0]
    while len(chosen) < count:
        distance = distance.minimum((columns - points[chosen[-1], :, None]).square_().sum(0))
        chosen.append(int(distance.argmax()))
    return np.array(chosen)


def _bridged(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """The faces, and flat ones that tie loose pieces together where they come closest."""
    while True:
        edges = unique_edges(faces)
        count, piece = connected_components(adjacency(edges, np.ones(len(edges)), len(points)), directed=False)
        if count == 1:
            return faces
        gaps = np.where(piece[:, None] == piece, np.inf, distance_matrix(points, points))
        order = np.lexsort((gaps.min(1), piece))
        shores = order[np.unique(piece[order], return_index=True)[1]]
        faces = np.concatenate([faces, np.stack([shores, shores, gaps[shores].argmin(1)], 1)])
