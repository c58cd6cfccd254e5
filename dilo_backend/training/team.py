"""The processes that train one model: one alone, or all those that `torchrun` started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from dilo_backend.cuda import cuda_usable
from dilo_backend.model.dilo import best_device


@dataclass(frozen=True)
class Team:
    """Every member draws the same batches and random numbers, and works on its own share of each."""

    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    @property
    def device(self) -> torch.device:
        """Apple's GPU only trains, and only alone: it lacks some of a transfer's algebra, and Gloo cannot reach it."""
        return torch.device("mps") if self.size == 1 and torch.backends.mps.is_available() else best_device()

    def share(self, values: Tensor) -> Tensor:
        return values.tensor_split(self.size)[self.rank]

    def wrapped(self, module: nn.Module) -> nn.Module:
        """The module, with its gradients averaged over the team."""
        return DistributedDataParallel(module) if self.size > 1 else module

    def averaged(self, values: Tensor) -> Tensor:
        if self.size == 1:
            return values
        distributed.all_reduce(values)
        return values / self.size

    def leaders(self, values: Tensor) -> Tensor:
        """The leader's values, in place of this member's own."""
        if self.size == 1:
            return values
        shared = values.to(best_device()).contiguous()
        distributed.broadcast(shared, 0)
        return shared.to(values.device)

    def leaders_bytes(self, content: bytes) -> bytes:
        """Machines need not share a disk. PyTorch's own way to send objects would pickle them."""
        if self.size == 1 or not (length := int(self.leaders(torch.tensor(len(content))))):
            return content
        buffer = bytearray(content if self.leads else length)
        return self.leaders(torch.frombuffer(buffer, dtype=torch.uint8)).numpy().tobytes()


ALONE = Team()


@contextmanager
def joined() -> Iterator[Team]:
    if not distributed.is_torchelastic_launched():
        yield ALONE
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    # Windows has no NCCL, and Gloo carries CUDA tensors too.
    distributed.init_process_group("nccl" if cuda_usable() and distributed.is_nccl_available() else "gloo")
    try:
        yield Team(distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
