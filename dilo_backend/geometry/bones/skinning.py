"""Forward kinematics and linear blend skinning. Bones are listed after their parents, and a root's parent is -1."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag

from dilo_backend.geometry.rotations import rotate

# Vertices moved at one time: their frames still fit in the cache when they are put in order.
BLOCK = 4096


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


class SparseSkinning:
    """Linear blend skinning of many vertices (V, 3) by a few `parts` (V, N) each: one sparse product for all frames."""

    def __init__(self, vertices: np.ndarray, joints: np.ndarray, parts: np.ndarray, weights: np.ndarray) -> None:
        self.blocks = []
        for block in (slice(start, start + BLOCK) for start in range(0, len(vertices), BLOCK)):
            offsets = np.pad(vertices[block, None] - joints[parts[block]], ((0, 0), (0, 0), (0, 1)), constant_values=1)
            columns = 4 * parts[block, :, None].astype(np.int32) + np.arange(4, dtype=np.int32)
            values = (weights[block, :, None] * offsets).astype(np.float32)
            self.blocks.append((block, torch.from_numpy(columns).flatten(1), torch.from_numpy(values).flatten(1)))

    def __call__(
        self, rotations: np.ndarray, positions: np.ndarray, out: np.ndarray, then: np.ndarray | None = None
    ) -> None:
        """Fill `out` (T, V, 3), for the parts' rotations and their joints' positions, `then` moved by (T, 3, 4)."""
        table = np.concatenate([rotations.swapaxes(2, 3), positions[:, :, None]], 2).reshape(len(out), -1, 3)
        if then is not None:
            table = table @ then[:, :, :3].swapaxes(1, 2)
            table[:, 3::4] += then[:, None, :, 3]
        rows, vertices = torch.from_numpy(table).float().transpose(0, 1).contiguous().flatten(1), torch.from_numpy(out)
        for block, columns, values in self.blocks:
            moved = embedding_bag(columns, rows, mode="sum", per_sample_weights=values)
            vertices[:, block] = moved.unflatten(1, (-1, 3)).transpose(0, 1)
