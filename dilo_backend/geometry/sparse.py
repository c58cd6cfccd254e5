"""A sparse matrix applied to many frames at once, on any device."""

import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag


class SparseProduct:
    """A matrix (N, V) times values (T, V, C). In the result's memory the frames come last, where work vectorises."""

    def __init__(self, matrix: sparse.csr_array, device: torch.device) -> None:
        self.columns, self.starts = (
            torch.as_tensor(each, dtype=torch.int32, device=device) for each in (matrix.indices, matrix.indptr[:-1])
        )
        self.weights = torch.as_tensor(matrix.data, dtype=torch.float32, device=device)

    def __call__(self, values: Tensor) -> Tensor:
        table = values.permute(1, 2, 0).contiguous()
        mixed = embedding_bag(self.columns, table.flatten(1), self.starts, mode="sum", per_sample_weights=self.weights)
        return mixed.unflatten(1, table.shape[1:]).permute(2, 0, 1)
