"""How far training has come, and how its losses went."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Epoch:
    """`epochs` and `seconds` count from the start of the stage. Errors are those of `Validation`, where measured."""

    stage: str
    epochs: float
    seconds: float
    loss: float
    errors: dict[str, float]


@dataclass
class Position:
    """The next step to take, the stage's seconds so far, and the sum of this epoch's losses."""

    stage: int = 0
    step: int = 0
    seconds: float = 0.0
    loss_sum: float = 0.0
    history: list[Epoch] = field(default_factory=list)

    def next_stage(self) -> None:
        self.stage, self.step, self.seconds, self.loss_sum = self.stage + 1, 0, 0.0, 0.0
