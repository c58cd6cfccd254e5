"""What the fields and the selection ask for."""

from contextlib import suppress
from typing import Any

from ..errors import TransferError
from ..link.clash import Clash
from ..request import SELECTED, Character, Keying, KeysRequest, Request, Take, Tuning
from ..scene.characters import alone, character_of
from ..scene.key_source import key_names
from ..scene.objects import scene_object
from ..scene.takes import actions_for, current_pose, is_animated, stepping, take_of
from .settings import (
    ACTIONS,
    ANIMATION,
    CHARACTER_TYPES,
    COMPACT,
    EXPRESSIONS,
    GROUP,
    POSE,
    RANGE,
    SELECTION,
    STRIPS,
)  # fmt: skip


def field(settings: Any, side: str) -> Any:
    """The object or the collection in the source's or the target's field."""
    return getattr(settings, field_name(settings, side))


def field_name(settings: Any, side: str) -> str:
    return f"{side}_collection" if settings.mode == ANIMATION and getattr(settings, f"{side}_is_collection") else side


def chosen_characters(context: Any) -> tuple[Character | None, list[Character]]:
    """The source and the targets, as far as the fields or else the selection settle them."""
    things = [field(context.scene.dilo, side) for side in ("source", "target")]
    selected = _selected(context)
    source, target = (thing and character_of(thing) for thing in things)
    others = [
        each for each in selected_characters(context) if not _overlap(each, source) and not _overlap(each, target)
    ]
    if len({each for each in (source, target, *others) if each}) == 1:
        # Two meshes of one character, such as a body and a shirt on its rig.
        meshes = [
            each for each in dict.fromkeys([things[0], *selected, things[1]]) if getattr(each, "type", "") == "MESH"
        ]
        if len(meshes) == 2:
            return alone(meshes[0]), [alone(meshes[1])]
    if not source:
        choices = others if target else others[:-1]
        choices = choices if len(choices) < 2 else list(filter(is_animated, others))
        source = choices[0] if len(choices) == 1 else None
    return source, [target] if target else [each for each in others if each != source]


def chosen_pair(context: Any) -> tuple[Character, list[Character]]:
    source, targets = chosen_characters(context)
    if not (source and targets):
        raise TransferError("Select the animated mesh, then Shift-select the still one, or fill in the fields")
    return source, targets


def chosen_meshes(context: Any) -> list[Any]:
    source, targets = chosen_characters(context)
    return [scene_object(name) for each in (source, *targets) if each for name in each.parts]


def chosen_model(context: Any) -> str | None:
    """The one that is named, for what cannot pick one itself."""
    name = context.scene.dilo.model.strip()
    return None if name in ("", "auto", "none") else name


def _selected(context: Any) -> list[Any]:
    return sorted(context.selected_objects, key=lambda obj: obj == context.view_layer.objects.active)


def selected_characters(context: Any) -> list[Character]:
    """The active one last, and without those that are a part of another."""
    found: list[Character] = []
    for obj in _selected(context):
        with suppress(TransferError):
            if obj.type in CHARACTER_TYPES:
                known = next((each for each in found if obj.name in each.parts), None) or character_of(obj)
                widest = max([known, *(each for each in found if _overlap(each, known))], key=lambda x: len(x.parts))
                found = [*(each for each in found if not _overlap(each, known)), widest]
    return found


def _overlap(one: Character, other: Character | None) -> bool:
    return other is not None and not set(one.parts).isdisjoint(other.parts)


def chosen_objects(context: Any, mode: str) -> tuple[Any, list[Any]]:
    """The source and the targets for shape keys, which go from object to object."""
    settings, active = context.scene.dilo, context.view_layer.objects.active
    selected = [obj for obj in context.selected_objects if obj.type == "MESH"]
    source = None if mode == EXPRESSIONS else settings.source
    if not source and mode != EXPRESSIONS:
        others = [obj for obj in selected if obj != (settings.target or active)]
        others = others if len(others) < 2 else list(filter(key_names, others))
        source = others[0] if len(others) == 1 else None
    source, target = (obj if obj and obj.type == "MESH" else None for obj in (source, settings.target))
    return source, [target] if target else [obj for obj in selected if obj != source]


def chosen_takes(context: Any, source: Character) -> tuple[Take, ...]:
    settings = context.scene.dilo
    step = settings.frame_step
    if settings.frames == ACTIONS:
        return tuple(take_of(source, name, step) for name in actions_for(source) if name in settings.actions)
    if settings.frames == RANGE:
        return (Take(stepping(settings.frame_start, settings.frame_end, step)),)
    return (current_pose() if settings.frames == POSE else take_of(source, None, step),)


def chosen_request(context: Any) -> Request:
    settings = context.scene.dilo
    source, targets = chosen_pair(context)
    keying = Keying(settings.keying == COMPACT, settings.tolerance / 100, settings.layout == STRIPS, settings.in_place)
    return Request(source, tuple(targets), chosen_takes(context, source), _tuning(settings, ANIMATION), keying)


def chosen_keys(context: Any, mode: str) -> KeysRequest:
    settings = context.scene.dilo
    source, targets = chosen_objects(context, mode)
    names, clash = tuple(obj.name for obj in targets), Clash(settings.clash)
    if mode == EXPRESSIONS:
        if not targets:
            raise TransferError("Select a head, or fill in the Target field")
        return KeysRequest(None, names, None, clash, _tuning(settings, mode))
    if not (source and targets):
        raise TransferError(
            "Select the mesh that has the keys and Shift-select the others, or fill in the Source field"
        )
    keys = tuple(name for name in key_names(source) if name not in settings.left_out)
    return KeysRequest(source.name, names, keys, clash, _tuning(settings, mode))


def _tuning(settings: Any, mode: str) -> Tuning:
    source_mask = None if mode == EXPRESSIONS else _mask(settings.source_mask, settings.source_group)
    target_mask = _mask(settings.target_mask, settings.target_group)
    return Tuning(
        settings.model.strip() or Tuning.model, settings.strength, settings.softness, source_mask, target_mask
    )


def _mask(kind: str, group: str) -> str | None:
    if kind == GROUP and not group:
        raise TransferError("Choose the mask's vertex group")
    return {GROUP: group, SELECTION: SELECTED}.get(kind)
