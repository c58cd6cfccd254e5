"""What a command line or a manifest asks for."""

from dataclasses import dataclass, fields
from pathlib import Path

from ..scene.formats import OUTPUT_SUFFIXES
from ..scene.request import Keying, Output, Take, Tuning
from ..shared.clash import Clash
from ..shared.errors import TransferError
from ..shared.wire import AXES

SHEET = ".png"


@dataclass(frozen=True)
class Settings:
    """Named as in a manifest. `actions` and `keys` are names, or patterns with * and ?."""

    actions: tuple[str, ...] = ()
    frames: tuple[int, ...] = ()
    step: int = 1
    in_place: bool = Keying.in_place
    key_per_frame: bool = not Keying.compact
    tolerance: float = Keying.tolerance
    separate_actions: bool = not Keying.strips
    keys: tuple[str, ...] = ()
    clash: str = Clash.SKIP.value
    model: str = Tuning.model
    strength: float = Tuning.strength
    softness: float = Tuning.softness
    source_mask: str | None = None
    target_mask: str | None = None
    contacts: bool = Tuning.contacts
    source_facing: str | None = None
    source_up: str | None = None
    target_facing: str | None = None
    target_up: str | None = None
    armature: bool = False
    own_armature: bool = False
    residual: bool = Keying.residual
    rig: bool = False
    t_pose: bool = False

    def __post_init__(self) -> None:
        if self.step < 1:
            raise TransferError(f"The step must be at least 1, not {self.step}")
        if not self.tolerance > 0:
            raise TransferError(f"The tolerance must be above zero, not {self.tolerance}")
        if len(self.frames) not in (0, 2):
            raise TransferError("The frames must be two numbers, the first and the last")
        if self.clash not in (clashes := [each.value for each in Clash]):
            raise TransferError(f"The clash must be one of {', '.join(clashes)}, not '{self.clash}'")
        for axis in (self.source_facing, self.source_up, self.target_facing, self.target_up):
            if axis not in (None, *AXES):
                raise TransferError(f"A facing or an up axis must be one of {', '.join(AXES)}, not '{axis}'")
        if len(kinds := [name for name in ("armature", "own_armature", "rig", "keys") if getattr(self, name)]) > 1:
            raise TransferError(f"Choose either '{kinds[0]}' or '{kinds[1]}'")
        for option, needed in (("residual", "armature"), ("t_pose", "rig")):
            if getattr(self, option) and not getattr(self, needed):
                raise TransferError(f"'{option}' goes with '{needed}'")

    @property
    def keys_bones(self) -> bool:
        return self.armature or self.own_armature

    @property
    def tuning(self) -> Tuning:
        return Tuning(**{field.name: getattr(self, field.name) for field in fields(Tuning)})

    @property
    def keying(self) -> Keying:
        output = Output.NEW_ARMATURE if self.armature else Output.OWN_ARMATURE if self.own_armature else Keying.output
        strips = not self.separate_actions
        return Keying(not self.key_per_frame, self.tolerance, strips, self.in_place, output, self.residual)


@dataclass(frozen=True)
class Input:
    """A source or a target: a file, or else an object or a collection of the scene, `without` some of its objects."""

    name: str
    file: Path | None = None
    without: tuple[str, ...] = ()


@dataclass(frozen=True)
class Job:
    """One transfer, written to each of the `outputs`. Without a source, the targets get a rig or the ARKit keys."""

    scene: Path | None
    source: Input | None
    targets: tuple[Input, ...]
    outputs: tuple[Path, ...]
    settings: Settings

    def __post_init__(self) -> None:
        for output in self.outputs:
            if output.suffix.lower() not in (suffixes := (*OUTPUT_SUFFIXES, SHEET)):
                raise TransferError(f"{output}: an output must end in one of {', '.join(suffixes)}")
        settings = self.settings
        if not self.source and (settings.actions or settings.source_mask is not None or settings.keys_bones):
            raise TransferError("Without a source there are no actions, no source mask and no bones to key")
        if self.source and settings.rig:
            raise TransferError("'rig' takes no source; for a new armature that is animated, use 'armature'")

    @property
    def input_files(self) -> list[Path]:
        files = self.scene, self.source and self.source.file, *(target.file for target in self.targets)
        return [file for file in files if file]

    @property
    def wants_keys(self) -> bool:
        return bool(self.settings.keys) if self.source else not self.settings.rig

    @property
    def wants_clips(self) -> bool:
        return bool(self.source) and not self.settings.keys

    def __str__(self) -> str:
        actions = f" ({', '.join(self.settings.actions)})" if self.settings.actions else ""
        source = self.source.name if self.source else "A rig" if self.settings.rig else "Expressions"
        return f"{source}{actions} onto {', '.join(target.name for target in self.targets)}"


@dataclass(frozen=True)
class Clip:
    """A take, and the frames or sub-frames of the timeline on which it plays after a job."""

    take: Take
    span: list[float]


def is_blend(output: Path) -> bool:
    return output.suffix.lower() == ".blend"


def is_sheet(output: Path) -> bool:
    return output.suffix.lower() == SHEET


def has_morph_targets(output: Path) -> bool:
    """Return whether an export holds shape keys, and so no modifiers. The others hold each frame's vertices."""
    return output.suffix.lower() in (".glb", ".fbx")
