"""What a step asks of a GPU, counted without one."""

from collections import Counter
from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from dilo_backend.datasets.groups import Groups
from dilo_backend.training.config import PRESETS
from dilo_backend.training.descent import Descent
from dilo_backend.training.records.history import Position
from dilo_backend.training.row_adam import RowAdam
from dilo_backend.training.stages import Amortised, Codes, OptimiseCodes, TrainEncoders
from dilo_backend.training.start.reduce import reduce_groups
from dilo_backend.training.train import untrained_model
from tests.worms import write_worms

WAITING = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class Operations(TorchDispatchMode):
    """Counts the operations that compute, and lists those that would make a GPU and the host wait for each other."""

    def __init__(self):
        super().__init__()
        self.computing, self.waiting = Counter(), []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **options or {})
        if operation is torch.ops.aten.index.Tensor:  # Only a mask makes its shape depend on the data.
            waits = any(index is not None and index.dtype == torch.bool for index in arguments[1])
        else:
            waits = bool(WAITING & set(operation.tags)) or operation is torch.ops.aten.lift_fresh.default
        if waits or getattr(result, "is_meta", False):
            self.waiting.append(operation)
        self.computing[operation] += not operation.is_view
        return result


@pytest.fixture(scope="module")
def groups(tmp_path_factory):
    return Groups(write_worms(tmp_path_factory.mktemp("worms"), identities=2, poses=3))


@pytest.mark.parametrize(
    ("preset", "stage", "most"),
    [
        ("body", OptimiseCodes, 450),
        ("body", TrainEncoders, 650),
        ("body", Amortised, 700),
        ("face", OptimiseCodes, 300),
        ("paper", OptimiseCodes, 500),
        ("paper", TrainEncoders, 900),
    ],
)
def test_a_step_reads_nothing_back_and_takes_few_operations(groups, preset, stage, most):
    config = replace(PRESETS[preset], size=replace(PRESETS[preset].size, vertices=64), precision="full")
    data = reduce_groups(groups, config.size)
    model = untrained_model(data, config)
    codes = Codes(torch.randn(6, config.size.deformation_size), torch.randn(2, config.size.shape_size))
    descent, batch = Descent(stage(model, data, codes, config), Position(), 1), torch.arange(6)
    descent.step()
    # A tensor that is made without naming its device would be on the host. Here it is on the meta device.
    with torch.device("meta"), Operations() as operations:
        descent.load(batch, 0.5)
        descent.step()
    assert operations.waiting == []
    assert most / 2 < operations.computing.total() <= most


@pytest.mark.parametrize(
    "wait", [lambda x: x.sum().item(), lambda x: x[x > 0], torch.unique, lambda _: torch.randn(3)], ids=range(4)
)
def test_the_count_sees_each_kind_of_waiting(wait):
    values = torch.randn(5)
    with torch.device("meta"), Operations() as operations:
        wait(values)
    assert operations.waiting


def test_rows_descend_as_by_sparse_adam_even_if_they_repeat():
    torch.manual_seed(0)
    ours = torch.randn(9, 3)
    theirs = ours.clone()
    rowwise, sparse = RowAdam([ours], 0.1), torch.optim.SparseAdam([theirs], 0.1, eps=1e-12)
    for rows, gradient in zip(torch.randint(8, (5, 6)), torch.randn(5, 6, 3), strict=True):
        rowwise.gradients = [(ours, rows, gradient)]
        theirs.grad = torch.zeros(9, 3).index_add(0, rows, gradient).to_sparse(1)
        rowwise.step()
        sparse.step()
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
