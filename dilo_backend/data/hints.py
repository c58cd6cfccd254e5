"""What a user may say about a mesh, to overrule what registration would find."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from blender_addon.shared.formats.versions import read_json, write_json
from blender_addon.shared.wire import AXES
from dilo_backend.data.skin import Skin
from dilo_backend.errors import InputError, reading


@dataclass(frozen=True, eq=False)
class Hints:
    """The axis that a character is `facing` along and the one that is `up`, such as "-y" and "z".

    `joints` puts joints, by their bones' names, at points in the mesh's space. `skin` is a rig that the mesh has.
    """

    facing: str = ""
    up: str = ""
    joints: Mapping[str, np.ndarray] = field(default_factory=dict)
    skin: Skin | None = None

    def __post_init__(self) -> None:
        for key in ("facing", "up"):
            object.__setattr__(self, key, axis := str(getattr(self, key)).lower().removeprefix("+"))
            if axis and axis not in AXES:
                raise InputError(f"'{key}' must be one of the axes {', '.join(AXES)}, not '{axis}'")
        if self.facing and self.facing[-1] == self.up[-1:]:
            raise InputError(f"A character cannot face along {self.facing} when {self.up} is up")
        object.__setattr__(self, "joints", {name: np.asarray(at, np.float32) for name, at in self.joints.items()})
        for name, place in self.joints.items():
            if place.shape != (3,) or not np.isfinite(place).all():
                raise InputError(f"The joint of {name} needs three finite coordinates")

    @property
    def is_bare(self) -> bool:
        """Whether the mesh is only the stick figure of a skeleton."""
        return self.skin is not None and self.skin.is_bare


NO_HINTS = Hints()


def direction(axis: str) -> np.ndarray:
    """Return the unit vector (3,) of an axis such as "-y", or zeros for none."""
    return np.array([axis.endswith(each) for each in "xyz"], np.float32) * (-1 if axis.startswith("-") else 1)


def write_joints(path: Path, joints: Mapping[str, np.ndarray]) -> None:
    write_json(path, {"joints": {name: place.tolist() for name, place in joints.items()}})


def read_joints(path: Path) -> Mapping[str, np.ndarray]:
    """Return the joints of a file from `write_joints`."""
    with reading(path, "a list of joints"):
        return Hints(joints=read_json(path)["joints"]).joints
