"""What a command line or a manifest asks for."""

from dataclasses import dataclass
from pathlib import Path

from ..scene.formats import OUTPUT_SUFFIXES
from ..scene.request import Keying, Take, Tuning
from ..shared.clash import Clash
from ..shared.errors import TransferError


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

    def __post_init__(self) -> None:
        if self.step < 1:
            raise TransferError(f"The step must be at least 1, not {self.step}")
        if not self.tolerance > 0:
            raise TransferError(f"The tolerance must be above zero, not {self.tolerance}")
        if len(self.frames) not in (0, 2):
            raise TransferError("The frames must be two numbers, the first and the last")
        if self.clash not in (clashes := [each.value for each in Clash]):
            raise TransferError(f"The clash must be one of {', '.join(clashes)}, not '{self.clash}'")

    @property
    def tuning(self) -> Tuning:
        return Tuning(self.model, self.strength, self.softness, self.source_mask, self.target_mask)


@dataclass(frozen=True)
class Input:
    """A source or a target: a file, or else an object or a collection of the scene, `without` some of its objects."""

    name: str
    file: Path | None = None
    without: tuple[str, ...] = ()


@dataclass(frozen=True)
class Job:
    """One transfer, written to each of the `outputs`. Without a source, the targets get the ARKit shape keys."""

    scene: Path | None
    source: Input | None
    targets: tuple[Input, ...]
    outputs: tuple[Path, ...]
    settings: Settings

    def __post_init__(self) -> None:
        for output in self.outputs:
            if output.suffix.lower() not in OUTPUT_SUFFIXES:
                raise TransferError(f"{output}: an output must end in one of {', '.join(OUTPUT_SUFFIXES)}")
        if not self.source and (self.settings.actions or self.settings.source_mask is not None):
            raise TransferError("The expressions have no source, so they take no actions and no source mask")

    @property
    def input_files(self) -> list[Path]:
        files = self.scene, self.source and self.source.file, *(target.file for target in self.targets)
        return [file for file in files if file]

    @property
    def wants_keys(self) -> bool:
        return not self.source or bool(self.settings.keys)

    def __str__(self) -> str:
        actions = f" ({', '.join(self.settings.actions)})" if self.settings.actions else ""
        source = self.source.name if self.source else "Expressions"
        return f"{source}{actions} onto {', '.join(target.name for target in self.targets)}"


@dataclass(frozen=True)
class Clip:
    """A take, and the frames or sub-frames of the timeline on which it plays after a job."""

    take: Take
    span: list[float]


def is_blend(output: Path) -> bool:
    return output.suffix.lower() == ".blend"


def has_morph_targets(output: Path) -> bool:
    """Return whether an export holds shape keys, and so no modifiers. The others hold each frame's vertices."""
    return output.suffix.lower() in (".glb", ".fbx")
