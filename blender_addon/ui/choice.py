"""The requests that the panel's settings stand for."""

from dataclasses import replace
from typing import Any

from ..scene.read.key_source import shared_key_names
from ..scene.read.takes import actions_for, current_pose, take_of, timeline_take
from ..scene.request import SELECTED, Character, Keying, KeysRequest, Output, Request, Take, Tuning
from ..shared.clash import Clash
from ..shared.errors import TransferError
from .selection import chosen_for_keys, chosen_pair
from .settings import (
    ACTIONS,
    ANIMATION,
    AUTOMATIC,
    COMPACT,
    EXPRESSIONS,
    GROUP,
    POSE,
    RANGE,
    SELECTION,
    STRIPS,
)


def chosen_model(context: Any) -> str | None:
    """Return the name in the Model field, or None if that names a route and no model."""
    name = context.scene.dilo.model.strip()
    return None if name in ("", "auto", "none") else name


def chosen_takes(context: Any, source: Character) -> tuple[Take, ...]:
    settings = context.scene.dilo
    step = settings.frame_step
    if settings.frames == ACTIONS:
        return tuple(take_of(source, name, step) for name in actions_for(source) if name in settings.actions)
    if settings.frames == RANGE:
        return (timeline_take(settings.frame_start, settings.frame_end, step),)
    return (current_pose() if settings.frames == POSE else take_of(source, None, step),)


def chosen_request(context: Any) -> Request:
    settings = context.scene.dilo
    source, targets = chosen_pair(context)
    keying = Keying(
        compact=settings.keying == COMPACT,
        tolerance=settings.tolerance / 100,
        strips=settings.layout == STRIPS,
        in_place=settings.in_place,
        output=Output(settings.output),
        residual=settings.residual,
    )
    return Request(source, tuple(targets), chosen_takes(context, source), chosen_tuning(settings, ANIMATION), keying)


def chosen_keys(context: Any, mode: str) -> KeysRequest:
    settings = context.scene.dilo
    source, targets = chosen_for_keys(context, mode)
    clash = Clash(settings.clash)
    if mode == EXPRESSIONS:
        if not targets:
            raise TransferError("Select a head, or fill in the Target field")
        return KeysRequest(None, tuple(targets), None, clash, chosen_tuning(settings, mode))
    if not (source and targets):
        raise TransferError(
            "Select the mesh that has the keys and Shift-select the others, or fill in the Source field"
        )
    keys = tuple(name for name in shared_key_names(source) if name not in settings.left_out)
    return KeysRequest(source, tuple(targets), keys, clash, chosen_tuning(settings, mode))


def chosen_tuning(settings: Any, mode: str) -> Tuning:
    source_mask = None if mode == EXPRESSIONS else _mask(settings.source_mask, settings.source_group)
    target_mask = _mask(settings.target_mask, settings.target_group)
    model = settings.model.strip() or Tuning.model
    tuning = Tuning(model, settings.strength, settings.softness, source_mask, target_mask, settings.contacts)
    axes = {key: getattr(settings, key) for key in ("source_facing", "source_up", "target_facing", "target_up")}
    return replace(tuning, **{key: axis for key, axis in axes.items() if axis != AUTOMATIC and mode == ANIMATION})


def _mask(kind: str, group: str) -> str | None:
    if kind == GROUP and not group:
        raise TransferError("Choose the mask's vertex group")
    return {GROUP: group, SELECTION: SELECTED}.get(kind)
