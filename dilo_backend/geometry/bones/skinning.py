"""Forward kinematics and linear blend skinning. Bones are listed after their parents, and a root's parent is -1."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag

from dilo_backend.geometry.rotations import compose, rotate

# Vertices times frames that are moved at one time: they still fit in the cache when they are put in order.
BLOCK = 50_000


def world_rotations(local: Tensor, parents: np.ndarray) -> Tensor:
    """Return each bone's rotation in the world (..., K, 3, 3), from those relative to its parent."""
    world = list(local.unbind(-3))
    for bone, parent in enumerate(parents.tolist()):
        if parent >= 0:
            world[bone] = world[parent] @ world[bone]
    return torch.stack(world, -3)


def local_rotations(world: Tensor, parents: np.ndarray) -> Tensor:
    """Return each bone's rotation relative to its parent (..., K, 3, 3), from those in the world."""
    is_root = torch.as_tensor(parents < 0, device=world.device)[:, None, None]
    return torch.where(is_root, world, world[..., parents, :, :].mT @ world)


def posed_joints(joints: Tensor, linear: Tensor, parents: Tensor, subtrees: Tensor) -> Tensor:
    """Return where joints (..., K, 3) go when each bone is turned, or stretched, by its matrix (..., K, 3, 3).

    The root is bone 0, with 0 as its parent too, and stays. Row k of `subtrees` (K, K) is one on bone k and below.
    """
    return joints[..., :1, :] + subtrees.T @ rotate(linear[..., parents, :, :], joints - joints[..., parents, :])


def bone_matrices(linear: Tensor, joints: Tensor, posed: Tensor) -> Tensor:
    """Return the matrices (..., K, 3, 4) that apply `linear` about each of the `joints`, and take it to `posed`."""
    return torch.cat([linear, (posed - rotate(linear, joints))[..., None]], -1)


def linear_blend_skinning(vertices: Tensor, weights: Tensor, matrices: Tensor) -> Tensor:
    """Return vertices (V, 3) moved by the blend, with dense skin weights (V, K), of matrices (..., K, 3, 4)."""
    blend = (weights @ matrices.flatten(-2)).unflatten(-1, (3, 4))
    return rotate(blend[..., :3], vertices) + blend[..., 3]


def strongest(weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns (V, count) of each row's largest weights (V, K), and those weights, which sum to one.

    They are lowered by the next largest, so that no weight drops out abruptly from one vertex to the next.
    """
    padded = np.pad(weights, ((0, 0), (0, max(count + 1 - weights.shape[1], 0))))
    values, columns = torch.from_numpy(padded).topk(count + 1)
    kept = values[:, :-1] - values[:, -1:] + 1e-20 * (columns[:, :-1] < weights.shape[1])
    return (columns[:, :-1] % weights.shape[1]).int().numpy(), (kept / kept.sum(1, keepdim=True)).numpy()


def strongest_entries(weights: sparse.csr_array, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`strongest`, for a sparse matrix."""
    counts = np.diff(weights.indptr)
    filled = np.arange(max(counts.max(), count + 1)) < counts[:, None]
    values, columns = np.zeros(filled.shape, np.float32), np.zeros(filled.shape, np.int32)
    values[filled], columns[filled] = weights.data, weights.indices
    places, kept = strongest(values, count)
    return np.take_along_axis(columns, places, 1), kept


def weight_matrix(parts: np.ndarray, weights: np.ndarray, count: int) -> sparse.csr_array:
    """Return skin weights (V, N) on some parts (V, N) each as a sparse matrix (V, count)."""
    starts = np.arange(0, parts.size + 1, parts.shape[1])
    return sparse.csr_array((weights.ravel(), parts.ravel(), starts), shape=(len(parts), count))


def transform_table(linear: Tensor, positions: Tensor) -> Tensor:
    """Return the rows (4 P, 3, T) that skinning blends: each part's matrix (T, P, 3, 3) by columns, and its place."""
    return torch.cat([linear.permute(1, 3, 2, 0), positions.permute(1, 2, 0)[:, None]], 1).flatten(0, 1)


class SparseBlend:
    """Each of V vertices is the sum of some `rows` (V, N) of a table, with `weights` (V, N)."""

    def __init__(self, rows: np.ndarray, weights: np.ndarray) -> None:
        self.rows, self.weights = torch.from_numpy(rows).int(), torch.from_numpy(weights).float()

    def __call__(self, table: Tensor, vertices: slice = slice(None)) -> Tensor:
        """Return the vertices (V, C, T), or some of them, for a table (Q, C, T)."""
        blended = embedding_bag(
            self.rows[vertices], table.flatten(1), mode="sum", per_sample_weights=self.weights[vertices]
        )
        return blended.unflatten(1, table.shape[1:])


def write_frames(out: np.ndarray, *terms: tuple[SparseBlend, Tensor]) -> None:
    """Fill `out` (T, V, 3) with the sum of some blends of their tables (Q, 3, T)."""
    frames, tables = torch.from_numpy(out).flatten(1), [table.contiguous() for _, table in terms]
    size = max(BLOCK // len(out), 1)
    for start in range(0, out.shape[1], size):
        first, *others = (
            blend(table, slice(start, start + size)) for (blend, _), table in zip(terms, tables, strict=True)
        )
        frames[:, 3 * start : 3 * (start + size)] = sum(others, first).flatten(0, 1).T


class SparseSkinning(SparseBlend):
    """Linear blend skinning of many vertices (V, 3) by a few `parts` (V, N) each: one sparse product for all frames."""

    def __init__(self, vertices: np.ndarray, joints: np.ndarray, parts: np.ndarray, weights: np.ndarray) -> None:
        arms = np.ones((*parts.shape, 4), np.float32)
        np.subtract(vertices[:, None], joints[parts], out=arms[..., :3])
        arms *= weights[..., None]
        rows = 4 * parts[..., None].astype(np.int32) + np.arange(4, dtype=np.int32)
        super().__init__(*(each.reshape(len(parts), 4 * parts.shape[1]) for each in (rows, arms)))

    @staticmethod
    def table(rotations: np.ndarray, positions: np.ndarray, then: np.ndarray | None = None) -> Tensor:
        """Return the table for the parts' rotations and their joints' positions, `then` moved by (T, 3, 4)."""
        turns, places = torch.from_numpy(rotations).float(), torch.from_numpy(positions).float()
        if then is not None:
            after = torch.from_numpy(then).float()[:, None]
            turns, places = compose(after[..., :3], turns), rotate(after[..., :3], places) + after[..., 3]
        return transform_table(turns, places)

    def write(
        self, out: np.ndarray, rotations: np.ndarray, positions: np.ndarray, then: np.ndarray | None = None
    ) -> None:
        """Fill `out` (T, V, 3)."""
        write_frames(out, (self, self.table(rotations, positions, then)))
