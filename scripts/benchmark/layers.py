"""Measures of clothes: what comes out from under them, and how far they stretch."""

import numpy as np
import torch

from dilo_backend.data.mesh import Mesh
from dilo_backend.geometry.graph import edge_lengths, joined_pieces, unique_edges

VERTICES = 1200
# A vertex is covered when a piece fills this share of its view, and has come out when none fills the second.
COVERED, OUT = 0.75, 0.25
# As a share of the height. A shorter edge may stretch unseen.
SHORT_EDGE = 0.004


def winding_numbers(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Return the share (P, F) of the whole sphere that each triangle (F, 3, 3) fills, as seen from points (P, 3)."""
    rays = torch.from_numpy(triangles.transpose(1, 2, 0)[:, :, None] - points.T[:, :, None]).contiguous()
    a, b, c = rays * (rays.square().sum(1, keepdim=True) + 1e-20).rsqrt()
    return (
        torch.atan2((a * torch.linalg.cross(b, c, dim=0)).sum(0), 1 + (a * b + b * c + c * a).sum(0)).numpy()
        / 2
        / np.pi
    )


def uncovered(mesh: Mesh, frames: np.ndarray) -> list[float]:
    """Return the share of the vertices inside another loose piece that have come out, in each frame (T, V, 3)."""
    rest = mesh.vertices
    _, first, twins = np.unique(rest, axis=0, return_index=True, return_inverse=True)
    faces, some = first[twins][mesh.faces], np.random.default_rng(0).permutation(first)[:VERTICES]
    pieces = joined_pieces(unique_edges(faces), len(rest))
    covered, inside = np.zeros(len(rest), bool), np.zeros(frames.shape[:2], bool)
    for piece in np.unique(pieces[faces]):
        walls = faces[pieces[faces[:, 0]] == piece]
        within = (rest[some] > rest[walls].min((0, 1))) & (rest[some] < rest[walls].max((0, 1)))
        under = some[within.all(1) & (pieces[some] != piece)]
        under = under[winding_numbers(rest[under], rest[walls]).sum(1) > COVERED]
        covered[under] = True
        inside[:, under] |= np.array([winding_numbers(each[under], each[walls]).sum(1) > OUT for each in frames])
    return list(1 - inside[:, covered].mean(1)) if covered.any() else []


def stretch(mesh: Mesh, frames: np.ndarray) -> float:
    """Return the most that any edge is longer in the frames (T, V, 3) than at rest, as a factor."""
    edges = unique_edges(mesh.faces)
    edges = edges[edge_lengths(mesh.vertices, edges) > SHORT_EDGE * np.ptp(mesh.vertices[:, 2])]
    return float((edge_lengths(frames, edges) / edge_lengths(mesh.vertices, edges)).max())
