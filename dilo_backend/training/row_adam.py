"""Adam for tables of codes, of which a step uses a few rows."""

from collections.abc import Sequence

import torch
from torch import Tensor

BETAS = (0.9, 0.999)
# A code's gradient is that of one mesh in a batch, and far below Adam's usual floor.
EPSILON = 1e-12


class RowAdam(torch.optim.Optimizer):
    """PyTorch's SparseAdam with fixed shapes. That one reads back how many rows are distinct at every step."""

    def __init__(self, tables: Sequence[Tensor], rate: float) -> None:
        super().__init__(tables, {"lr": rate})
        for table in tables:
            self.state[table] = {key: torch.zeros_like(table) for key in ("exp_avg", "exp_avg_sq")}
            self.state[table]["step"] = table.new_zeros(())
        # For the next step: a table, some of its rows (B,), which may repeat, and their gradients (B, C).
        self.gradients: list[tuple[Tensor, Tensor, Tensor]] = []

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for table, rows, gradient in self.gradients:
            state = self.state[table]
            # Each copy of a row gets the sum of all, so they all write the same values.
            gradient = (rows[:, None] == rows).to(gradient) @ gradient
            state["exp_avg"][rows] = mean = state["exp_avg"][rows].lerp_(gradient, 1 - BETAS[0])
            state["exp_avg_sq"][rows] = square = state["exp_avg_sq"][rows].lerp_(gradient.square(), 1 - BETAS[1])
            steps = state["step"].add_(1)
            rate = self.param_groups[0]["lr"] * (1 - BETAS[1] ** steps).sqrt() / (1 - BETAS[0] ** steps)
            table[rows] = table[rows].addcmul_(mean / square.sqrt().add_(EPSILON), -rate)

    def load_state_dict(self, state_dict: dict) -> None:
        """PyTorch leaves the steps on the CPU."""
        super().load_state_dict(state_dict)
        for table, state in self.state.items():
            state["step"] = state["step"].to(table)
