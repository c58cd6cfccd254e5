"""From the template's vertices to all those of the training meshes."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from torch import Tensor

from dilo_backend.geometry.sparse import SparseProduct
from dilo_backend.model.template import Template


@dataclass(frozen=True, eq=False)
class Detail:
    """Each vertex is a fixed mix of template vertices (V, K). Its `weights` sum to one, so it moves as they do."""

    neighbours: np.ndarray
    weights: np.ndarray
    faces: np.ndarray

    @staticmethod
    def none(template: Template) -> "Detail":
        """For a model that knows only its template."""
        count = len(template.vertices)
        return Detail(np.arange(count)[:, None], np.ones((count, 1), np.float32), template.faces.copy())

    def __call__(self, points: Tensor) -> Tensor:
        """Whole meshes (B, V, 3) from template vertices (B, T, 3)."""
        count, each = self.neighbours.shape
        starts = np.arange(count + 1) * each
        mix = sparse.csr_array((self.weights.ravel(), self.neighbours.ravel(), starts), (count, points.shape[1]))
        return SparseProduct(mix, points.device)(points)
