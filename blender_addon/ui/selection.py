"""Find the source and the targets, from the panel's fields or else the selection."""

from contextlib import suppress
from typing import Any

from ..scene.characters import alone, character_of
from ..scene.key_characters import key_targets, keyed_together
from ..scene.objects import scene_object
from ..scene.ownership.remove import is_changed
from ..scene.read.attachments import with_attachments
from ..scene.read.key_source import key_names
from ..scene.read.takes import is_animated
from ..scene.request import Character
from ..scene.rig.joints import is_guide
from ..shared.errors import TransferError
from .settings import (
    ANIMATION,
    CHARACTER_TYPES,
    EXPRESSIONS,
)


def field(settings: Any, side: str) -> Any:
    """Return the object or the collection in the source's or the target's field."""
    return getattr(settings, field_name(settings, side))


def field_name(settings: Any, side: str) -> str:
    return f"{side}_collection" if settings.mode == ANIMATION and getattr(settings, f"{side}_is_collection") else side


def chosen_characters(context: Any) -> tuple[Character | None, list[Character]]:
    """Return the source and the targets, as far as the fields or else the selection settle them."""
    things = [field(context.scene.dilo, side) for side in ("source", "target")]
    source, target = (thing and character_of(thing) for thing in things)
    others = [each for each in selected_characters(context) if not (_overlap(each, source) or _overlap(each, target))]
    if len({each for each in (source, target, *others) if each}) == 1:
        # Two meshes of one character, such as a body and a shirt on its rig.
        named = dict.fromkeys([things[0], *_selected(context), things[1]])
        meshes = [each for each in named if getattr(each, "type", "") == "MESH"]
        if len(meshes) == 2:
            return alone(meshes[0]), [alone(meshes[1])]
    # A bare skeleton can only be a source.
    others = [each for each in others if each.parts or (not source and is_animated(each))]
    others.sort(key=lambda each: bool(each.parts))
    if not source:
        choices = others if target else others[:-1]
        choices = choices if len(choices) < 2 else list(filter(is_animated, others))
        source = choices[0] if len(choices) == 1 else None
    return source, [target] if target else [each for each in others if each != source and each.parts]


def chosen_pair(context: Any) -> tuple[Character, list[Character]]:
    source, targets = chosen_characters(context)
    if not (source and targets):
        raise TransferError("Select the animated mesh, then Shift-select the still one, or fill in the fields")
    return source, targets


def baked_targets(context: Any) -> list[Any]:
    """Return the targets' objects that Remove has work on. One part stands for its whole character."""
    source, targets = chosen_characters(context)
    if source and not field(context.scene.dilo, "source") and not is_animated(source):
        targets = [source, *targets]  # It is selected first, but has no animation of its own to give.
    wholes = [character_of(scene_object(each.name)) if each.parts == (each.name,) else each for each in targets]
    meshes = [list(map(scene_object, each.parts)) for each in wholes]
    return list(dict.fromkeys(obj for own in meshes for obj in with_attachments(own) if is_changed(obj)))


def still_characters(context: Any) -> list[Character]:
    """Return the character in the Target field, or else those that are selected."""
    if target := field(context.scene.dilo, "target"):
        return [character_of(target)]
    if not (characters := [each for each in selected_characters(context) if each.parts]):
        raise TransferError("Select a character, or fill in the Target field")
    return characters


def chosen_meshes(context: Any) -> list[Any]:
    source, targets = chosen_characters(context)
    return [scene_object(name) for each in (source, *targets) if each for name in each.parts]


def _selected(context: Any) -> list[Any]:
    return sorted(context.selected_objects, key=lambda obj: obj == context.view_layer.objects.active)


def selected_characters(context: Any) -> list[Character]:
    """Return the selected characters, the active one last, without those that are a part of another."""
    found: list[Character] = []
    for obj in _selected(context):
        with suppress(TransferError):
            if obj.type in CHARACTER_TYPES and not is_guide(obj):
                known = next((each for each in found if obj.name in each.parts), None) or character_of(obj)
                widest = max([known, *(each for each in found if _overlap(each, known))], key=lambda x: len(x.parts))
                found = [*(each for each in found if not _overlap(each, known)), widest]
    return found


def _overlap(one: Character, other: Character | None) -> bool:
    return other is not None and (one == other or not set(one.parts).isdisjoint(other.parts))


def chosen_for_keys(context: Any, mode: str) -> tuple[Character | None, list[Character]]:
    """Return the source and the targets for shape keys."""
    settings, active = context.scene.dilo, context.view_layer.objects.active
    selected = [obj for obj in context.selected_objects if obj.type == "MESH"]
    source, target = (obj if obj and obj.type == "MESH" else None for obj in (settings.source, settings.target))
    if mode == EXPRESSIONS:
        source = None
    elif not settings.source:
        others = [obj for obj in selected if obj != (target or active)]
        others = others if len(others) < 2 else list(filter(key_names, others))
        richest = max(others, key=lambda obj: len(key_names(obj)), default=None)
        if richest and {obj.name for obj in others} <= set(keyed_together(richest).parts):
            source = richest
    chosen = [target] if target else [obj for obj in selected if obj != source]
    # What is selected of the source's own character takes keys, unless another character is there to take them.
    own = character_of(source).parts if source else ()
    chosen = [obj for obj in chosen if obj.name not in own] or chosen
    return source and keyed_together(source, but=chosen), key_targets(chosen, source)
