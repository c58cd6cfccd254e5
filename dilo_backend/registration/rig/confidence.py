"""The chances that a rig is right."""

from dataclasses import dataclass

from dilo_backend.model.skeleton import Skeleton
from dilo_backend.registration.rig.looks import Looks


@dataclass(frozen=True)
class Confidence:
    """The chances that a mesh is of a skeleton's `kind`, and that its `facing` and its `joints` were found."""

    kind: float = 1.0
    facing: float = 1.0
    joints: float = 1.0

    @property
    def overall(self) -> float:
        return self.kind * self.facing * self.joints


def confidence(skeleton: Skeleton, looks: Looks, margin: float) -> Confidence:
    return Confidence(float(looks.flags[:, 0].mean().sigmoid()))
