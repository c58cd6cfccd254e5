"""Sumner and Popović's "Deformation Transfer for Triangle Meshes" (2004), with its matrix factorised once."""

import numpy as np
from scipy import sparse

from dilo_backend.data.mesh import Mesh
from dilo_backend.geometry.fields import closest
from dilo_backend.geometry.graph import solver
from dilo_backend.geometry.surface import area_vectors

# Holds each loose piece where it stands, which the paper does by fixing a vertex.
ANCHORING = 1e-10
# Solving for more frames at once is no faster.
BATCH = 4


class Sumner:
    """The paper's search for correspondences is left out: each of the target's triangles follows the nearest."""

    def __init__(self, source: Mesh, target: Mesh) -> None:
        nearest = closest(*(mesh.vertices[mesh.faces].mean(1) for mesh in (target, source)))[1]
        self.faces, self.count = source.faces, len(target.vertices)
        wanted = _gradients(source)[(3 * nearest[:, None] + np.arange(3)).ravel()]
        own, points = _gradients(target), _with_fourth(target.vertices.astype(float), target.faces)
        system = own.T @ own
        hold = ANCHORING * np.median(system.diagonal())
        self.solve = solver(system + hold * sparse.eye_array(len(points)))
        self.pulls, self.held = sparse.csr_array(own.T @ wanted), hold * points

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        moved = np.empty((len(frames), self.count, 3), np.float32)
        for start in range(0, len(frames), BATCH):
            batch = [_with_fourth(frame, self.faces) for frame in frames[start : start + BATCH]]
            points = self.solve(self.pulls @ np.hstack(batch) + np.tile(self.held, len(batch)))
            moved[start : start + BATCH] = points[: self.count].reshape(self.count, -1, 3).swapaxes(0, 1)
        return moved


def _with_fourth(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Equation 1: the vertices, and then one more for each triangle, off its plane."""
    normals = 2 * area_vectors(vertices, faces)
    lifts = normals / np.einsum("fc,fc->f", normals, normals)[:, None] ** 0.25
    return np.concatenate([vertices, vertices[faces[:, 0]] + lifts])


def _gradients(mesh: Mesh) -> sparse.csr_array:
    """Equation 4, as the matrix (3F, V + F) from a coordinate of the moved vertices to each triangle's gradient."""
    points, count = _with_fourth(mesh.vertices.astype(float), mesh.faces), len(mesh.faces)
    corners = np.column_stack([mesh.faces, len(mesh.vertices) + np.arange(count)])
    inverse = np.linalg.inv(points[corners[:, 1:]] - points[corners[:, :1]])
    weights = np.concatenate([-inverse.sum(2, keepdims=True), inverse], 2)
    return sparse.csr_array((weights.ravel(), corners.repeat(3, 0).ravel(), np.arange(0, weights.size + 1, 4)))
