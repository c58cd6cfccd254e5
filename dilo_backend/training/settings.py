"""From a preset, a TOML file and options to a checked configuration."""

import math
import tomllib
from collections.abc import Mapping
from dataclasses import asdict, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import tomli_w

from dilo_backend.errors import InputError
from dilo_backend.model.architecture import Architecture, BindingSize
from dilo_backend.training.config import PRECISIONS, PRESETS, TABLE_4, UP_AXES, BindingConfig, TrainingConfig

FORMAT_VERSION = 1
AUTO = "auto"
# A preset's epochs suit thousands of meshes. A small set gets more, as encoders need this many steps to learn.
MIN_STEPS = 2000
# A GPU takes about as long for a batch this many times as large.
GPU_GROWTH, SCHEDULE = 4, ("batch_size", "epochs", "encoder_epochs")
CHOICES = {"up": UP_AXES, "precision": PRECISIONS}
# Every other number may be zero.
LEAST = {"vertices": 64, "encoder_points": 16, "encoder_width": 16, "loss_points": 2, "batch_size": 4, "width": 2}
LEAST |= {"layers": 2, "point_width": 8, "tokens": 64}
LEAST |= dict.fromkeys(("epochs", "encoder_epochs", "shape_size", "deformation_size", "blocks"), 1) | {"examples": 16}
RATES = ("rate", "generator_rate", "code_rate", "encoder_rate")
SHARES = ("validation", "warm_up")
KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "a text", tuple: "a list of texts"}


def parse_settings(content: bytes, path: Path) -> dict[str, Any]:
    """A TOML file's settings, checked."""
    try:
        settings = tomllib.loads(content.decode("utf-8-sig"))
    except ValueError as problem:
        raise InputError(f"{path} is not valid TOML: {problem}") from problem
    if settings.pop("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"{path} needs format_version {FORMAT_VERSION}; it may be for a newer release of DiLO")
    try:
        check_settings(settings)
    except InputError as problem:
        raise InputError(f"{path}: {problem}") from problem
    return settings


def without_preset(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key != "preset"}


def check_settings(settings: Mapping[str, Any]) -> None:
    """Before any mesh is read."""
    changed(TrainingConfig(), without_preset(settings))
    if (name := settings.get("preset", AUTO)) not in (AUTO, *PRESETS):
        raise InputError(f"There is no preset '{name}'; there are: {', '.join(PRESETS)}")


def preset_for(name: str, published: str | None, mesh_count: int, grown: bool = False) -> TrainingConfig:
    """A preset, suited to a number of meshes and to the published set that they are, if any.

    If `grown`, for a GPU, it takes as many steps on larger batches. The paper's keeps its own.
    """
    if name == AUTO:
        name = "face" if published == "coma" else "body"
    config = PRESETS[name]
    if name == "paper":
        return changed(config, TABLE_4.get(published or "", {}))
    if grown:
        config = replace(config, **{key: GPU_GROWTH * vars(config)[key] for key in SCHEDULE})
    least = math.ceil(MIN_STEPS / math.ceil(mesh_count / config.batch_size))
    return replace(config, epochs=max(config.epochs, least), encoder_epochs=max(config.encoder_epochs, least))


def changed[Settings: TrainingConfig | Architecture | BindingConfig | BindingSize](
    base: Settings, changes: Mapping[str, Any]
) -> Settings:
    """Some settings replaced, each checked. Nested settings, such as `size`, are tables of their own."""
    known: dict[str, Any] = vars(base)
    for key in changes.keys() - known.keys():
        sizes: list[str] = [f"size.{name}" for name in vars(Architecture())] if "epochs" in known else []
        near = "".join(f"; did you mean '{name}'?" for name in get_close_matches(key, [*known, *sizes], 1))
        raise InputError(f"There is no setting '{key}'{near}")
    return replace(base, **{key: _checked(key, value, known[key]) for key, value in changes.items()})


def differences(first: TrainingConfig, second: TrainingConfig) -> list[str]:
    """The settings that would give another model, as 'epochs is 50, not 10'."""
    ours, theirs = ({**vars(each), **vars(each.size)} for each in (first, second))
    keys = (key for key in ours if key not in ("size", "checkpoint_seconds") and ours[key] != theirs[key])
    return [f"{key} is {ours[key]}, not {theirs[key]}" for key in keys]


def as_toml(config: TrainingConfig) -> str:
    """A file that `parse_settings` reads back."""
    settings = asdict(config)
    size = settings.pop("size")
    return tomli_w.dumps({"format_version": FORMAT_VERSION, **settings, "size": size})


def _checked(key: str, value: Any, old: Any) -> Any:
    if isinstance(old, Architecture | BindingConfig | BindingSize):
        if not isinstance(value, Mapping):
            raise InputError(f"'{key}' must be a table, [{key}]")
        return changed(old, value)
    if type(old) is float and type(value) is int:
        value = float(value)
    if type(old) is tuple and isinstance(value, list | tuple):
        value = tuple(map(str, value))
    if type(value) is not type(old):
        raise InputError(f"'{key}' must be {KINDS[type(old)]}, not {value!r}")
    if key in CHOICES and value not in CHOICES[key]:
        raise InputError(f"'{key}' must be one of {', '.join(CHOICES[key])}, not {value!r}")
    if type(value) in (int, float):
        if not LEAST.get(key, 0) <= value < math.inf:
            raise InputError(f"'{key}' must be at least {LEAST.get(key, 0)} and finite, not {value}")
        if key in RATES and value == 0:
            raise InputError(f"'{key}' must be above 0")
        if key in SHARES and value >= 1:
            raise InputError(f"'{key}' is a share, and must be below 1, not {value}")
        if key in ("parts", "keypoints") and 0 < value < 3:
            raise InputError(f"'{key}' must be 0, or at least 3, not {value}")
    return value
