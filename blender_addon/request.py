"""What the panel or the batch script asks for. Objects go by name."""

from dataclasses import dataclass

from .link.clash import Clash
from .link.wire import DEFAULT_SOFTNESS

# As a mask, in place of a vertex group's name. No group can have this one.
SELECTED = ""


@dataclass(frozen=True)
class Tuning:
    """The backend's model or route, a factor on the result, and each side's mask: a vertex group, if any."""

    model: str = "auto"
    strength: float = 1.0
    softness: float = DEFAULT_SOFTNESS
    source_mask: str | None = None
    target_mask: str | None = None


@dataclass(frozen=True)
class Request:
    """Frames of the source's animation."""

    source: str
    target: str
    frames: range
    tuning: Tuning = Tuning()


@dataclass(frozen=True)
class KeysRequest:
    """The source's shape `keys`, or all of them. Without a source, the face model's own expressions."""

    source: str | None
    targets: tuple[str, ...]
    keys: tuple[str, ...] | None = None
    clash: Clash = Clash.SKIP
    tuning: Tuning = Tuning()
