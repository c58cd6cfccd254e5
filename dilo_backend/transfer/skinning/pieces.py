"""Loose pieces that stay rigid, such as eyes, buckles and helmets. Each becomes a part of its own."""

from dataclasses import replace

import numpy as np
import torch
from scipy import sparse

from dilo_backend.geometry.rotations import nearest_rotation, rotate
from dilo_backend.geometry.sparse import SparseProduct
from dilo_backend.transfer.result import Binding
from dilo_backend.transfer.sources.frames import Frames


class RigidPieces:
    """A `binding` in which R pieces follow, rigidly, a blend of the parts that they lie on.

    `pieces` (W,) numbers each vertex's piece, or is -1. `leaders` (R, P) are the pieces' weights on the parts.
    """

    def __init__(self, binding: Binding, pieces: np.ndarray, leaders: sparse.csr_array) -> None:
        self.binding, self._count, inside = binding, leaders.shape[0], pieces >= 0
        if not self._count:
            return
        members = sparse.csr_array(
            (np.ones(inside.sum()), (pieces[inside], np.flatnonzero(inside))), (self._count, len(pieces))
        )
        hubs = (members @ binding.rest / members.sum(1)[:, None]).astype(np.float32)
        self._joints, self._hubs = torch.from_numpy(binding.joints), torch.from_numpy(hubs)
        self._blend = SparseProduct(leaders, torch.device("cpu"))
        parts = np.where(inside[:, None], len(binding.joints) + pieces[:, None], binding.parts)
        weights = np.where(inside[:, None], np.arange(parts.shape[1]) == 0, binding.weights).astype(np.float32)
        bones = binding.bones and replace(
            binding.bones, hosts=np.append(binding.bones.hosts, binding.bones.hosts[leaders.argmax(1)])
        )
        self.binding = Binding(binding.rest, np.vstack([binding.joints, hubs]), parts, weights, bones)

    def __call__(self, frames: Frames) -> Frames:
        """Return the parts' frames, followed by the pieces'."""
        if not self._count:
            return frames
        blend = self._blend(frames.rotations.flatten(2)).unflatten(2, (3, 3))
        positions = self._blend(frames.positions - rotate(frames.rotations, self._joints)) + rotate(blend, self._hubs)
        return Frames(
            torch.cat([frames.positions, positions], 1), torch.cat([frames.rotations, nearest_rotation(blend)], 1)
        )
