"""What the panel or the batch script asks for. Objects go by name."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from itertools import accumulate

from ..shared.clash import Clash
from ..shared.errors import TransferError
from ..shared.wire import DEFAULT_SOFTNESS

# As a mask, in place of a vertex group's name. No group can have this one.
SELECTED = ""
# The batch script adds this to the names of an imported source's objects, which leaves the targets their own.
SOURCE_SUFFIX = " (source)"


class Output(Enum):
    """What holds a transferred animation."""

    SHAPE_KEYS = "SHAPE_KEYS"
    NEW_ARMATURE = "NEW_ARMATURE"
    OWN_ARMATURE = "OWN_ARMATURE"


@dataclass(frozen=True)
class Tuning:
    """The backend's model or route, a factor on the result, and whether it corrects `contacts` such as planted feet.

    Each side may have a mask, which is a vertex group, and the world's axes that it is facing along and has as up.
    """

    model: str = "auto"
    strength: float = 1.0
    softness: float = DEFAULT_SOFTNESS
    source_mask: str | None = None
    target_mask: str | None = None
    contacts: bool = True
    source_facing: str | None = None
    source_up: str | None = None
    target_facing: str | None = None
    target_up: str | None = None

    @property
    def is_whole(self) -> bool:
        """Whether all of the motion is wanted, on all of the target."""
        return self.strength == 1 and self.source_mask is None and self.target_mask is None


@dataclass(frozen=True)
class Character:
    """Mesh objects that move as one, or else a bare `skeleton`: an armature, or the top of a hierarchy of empties.

    Messages call them by `name`.
    """

    name: str
    parts: tuple[str, ...]
    skeleton: str | None = None


@dataclass(frozen=True)
class Take:
    """Frames, before any Time Stretching, of one of the source's actions, or else of whatever the scene plays.

    A clip may start or end between frames, at `limits` that `frames` enclose. The source counts `speed` frames to
    each of these, if it was made at another rate.
    """

    frames: range
    action: str | None = None
    limits: tuple[float, float] = (-math.inf, math.inf)
    speed: float = 1.0

    @cached_property
    def times(self) -> list[float]:
        """The frame or sub-frame for which each of `frames` stands."""
        return [min(max(frame, self.limits[0]), self.limits[1]) for frame in self.frames]

    def __post_init__(self) -> None:
        if not self.frames:
            raise TransferError("The frame range ends before it starts")


@dataclass(frozen=True)
class Keying:
    """How the result is stored.

    `compact` keys are as few as leave each vertex within `tolerance`, a share of the target's height. Actions become
    `strips` that play one after another, or else stay on their own frames, with all but the first muted.
    A new armature gets shape keys for a moving face, and with `residual` for all else that its bones cannot do.
    """

    compact: bool = True
    tolerance: float = 0.003
    strips: bool = True
    in_place: bool = False
    output: Output = Output.SHAPE_KEYS
    residual: bool = False

    @property
    def allowance(self) -> float:
        """The share of the height by which a vertex may miss."""
        return self.tolerance if self.compact else 0.0


@dataclass(frozen=True)
class Request:
    """The source's animation. Several `takes` must each have an action."""

    source: Character
    targets: tuple[Character, ...]
    takes: tuple[Take, ...]
    tuning: Tuning = Tuning()
    keying: Keying = Keying()

    @cached_property
    def spans(self) -> list[list[float]]:
        """Return the frames or sub-frames on which each take plays on the target. Later strips start on whole ones."""
        spans = [self.takes[0].times]
        for times in (take.times for take in self.takes[1:]):
            start = math.ceil(spans[-1][-1]) + 1
            spans.append([start + (time - times[0]) for time in times] if self.keying.strips else times)
        return spans

    @cached_property
    def frames(self) -> list[float]:
        """Return the spans in a row."""
        return [frame for span in self.spans for frame in span]

    @property
    def rows(self) -> list[slice]:
        """Return each take's rows among the frames of all takes."""
        ends = list(accumulate(len(take.frames) for take in self.takes))
        return [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]


@dataclass(frozen=True)
class KeysRequest:
    """The source's shape `keys`, or all of them. Without a source, the face model's own expressions."""

    source: Character | None
    targets: tuple[Character, ...]
    keys: tuple[str, ...] | None = None
    clash: Clash = Clash.SKIP
    tuning: Tuning = Tuning()


def check_distinct(source: Iterable[str], targets: Iterable[str]) -> None:
    """Raise an error if an object is named twice among the source's and the targets'."""
    seen = dict.fromkeys(source, "both source and target; choose two meshes")
    for name in targets:
        if name in seen:
            raise TransferError(f"'{name}' is {seen[name]}")
        seen[name] = "in two of the targets"
