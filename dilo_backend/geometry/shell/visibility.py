"""Which points of a surface can be seen from outside."""

import numpy as np
import torch

from dilo_backend.geometry.surface import unit

# Enough views to see into armpits and between legs.
VIEWS = 40
# With this many points to a pixel of surface, a depth image has next to no holes.
POINTS_PER_PIXEL = 5
# A point counts as seen within this many pixels of the nearest depth, which allows for slanted surface.
DEPTH_SLACK = 1.5
# Grazing views cannot tell the two sides of a surface apart.
MIN_FACING = 0.4


def exposure(points: np.ndarray, normals: np.ndarray, area: float) -> np.ndarray:
    """How openly (2, P) a surface's even samples are seen from their front and from their back, up to about 1."""
    pixel = np.sqrt(area * POINTS_PER_PIXEL / len(points))
    cloud, directions = (
        torch.from_numpy(each).float().T.contiguous() for each in ((points - points.mean(0)) / pixel, normals)
    )
    score = torch.zeros(2, len(points))
    # One projection serves the two views from its ends.
    for towards in even_directions(VIEWS)[: VIEWS // 2]:
        across = unit(np.cross(towards, (1.0, 0, 0)))
        axes = torch.from_numpy(np.stack([across, np.cross(towards, across), towards])).float()
        image = axes @ cloud
        column, row = (image[:2] - image[:2].amin(1, keepdim=True)).long()
        cell, facing = row * (column.max() + 1) + column, axes[2] @ directions
        facing *= facing.abs() > MIN_FACING
        for side, depth in enumerate((image[2], -image[2])):
            nearest = torch.full((int(cell.max()) + 1,), -torch.inf).scatter_reduce(0, cell, depth, "amax")
            seen = facing * (depth > nearest.index_select(0, cell) - DEPTH_SLACK)
            score[side] += seen.clamp_min(0)
            score[1 - side] -= seen.clamp_max(0)
    # An unobstructed point's cosines average a quarter over the sphere.
    return (score * 4 / VIEWS).numpy()


def even_directions(count: int) -> np.ndarray:
    """A Fibonacci spiral (count, 3) on the unit sphere."""
    height = 1 - (2 * np.arange(count) + 1) / count
    angle = np.pi * (3 - np.sqrt(5)) * np.arange(count)
    radius = np.sqrt(1 - height**2)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle), height], 1)
