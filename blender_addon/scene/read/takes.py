"""A character's actions: which there are, their frames, and playing one for a while."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from typing import Any

import bpy

from ...shared.errors import TransferError
from ..compat import action_curves, slot_name, slots_for
from ..objects import ancestors, any_object, current_scene, empties_of, scene_object
from ..ownership.bones import REST_POSE
from ..ownership.provenance import digests, is_generated
from ..playback import players
from ..request import Character, Take
from ..timeline import current_frame, time_stretch
from ..write.changes import animation_of, assign, set_transform, switch_action, transform_of

# An action that moves none of a rig's bones with its first curves is taken to be another rig's.
PROBED_CURVES = 60
# Imported keys sit up to this far off whole frames.
ROUNDING = 0.01


def actions_for(character: Character) -> list[str]:
    """Return the names of the actions that can play on a character."""
    blocks = _animated_blocks(character)
    return [action.name for action in bpy.data.actions if _roles(blocks, action)]


def is_animated(character: Character) -> bool:
    """Return whether anything but a transfer moves a character."""
    caches = (each for name in character.parts for each in scene_object(name).modifiers if "CACHE" in each.type)
    actions = (player.action for block in _animated_blocks(character) for player in players(block))
    return any(caches) or not all(map(is_generated, actions))


def take_of(character: Character, action: str | None = None, step: int = 1) -> Take:
    """Return all frames of `action`; without one, those of the active actions, or the scene's if strips play."""
    if action is None:
        animations = [block.animation_data for block in _animated_blocks(character) if block.animation_data]
        spans = [animation.action.frame_range for animation in animations if animation.action]
        if not spans or any(each.use_nla and not track.mute for each in animations for track in each.nla_tracks):
            return timeline_take(current_scene().frame_start, current_scene().frame_end, step)
    else:
        _checked_roles(character, action)
        spans = [bpy.data.actions[action].frame_range]
    return take_between(min(span[0] for span in spans), max(span[1] for span in spans), step, action)


def take_between(first: float, last: float, step: int = 1, action: str | None = None) -> Take:
    """Return a take from exactly one frame or sub-frame to another."""
    first, last = (round(end) if abs(end - round(end)) < ROUNDING or first == last else end for end in (first, last))
    return Take(stepping(math.floor(first), math.ceil(last), step), action, (first, last))


def timeline_take(start: int, end: int, step: int) -> Take:
    """Return what plays from one of the scene's frames to another."""
    stretch = time_stretch(current_scene())
    return take_between(start / stretch, end / stretch, step)


def current_pose() -> Take:
    return Take(range(current_frame(), current_frame() + 1))


def stepping(first: int, last: int, step: int) -> range:
    """Return every `step`th frame from `first`, up to the first at or past `last`; none if `last` is earlier."""
    return range(first, last + step if last >= first else first, step)


@contextmanager
def playing(character: Character, action: str | None) -> Iterator[None]:
    """Have an action alone move the character. Afterwards its own actions, strips and pose are back."""
    with ExitStack() as undo:
        for block, slot in _checked_roles(character, action) if action is not None else ():
            assign(animation_of(block, undo), "use_nla", False, undo)
            for setting, value in (("action_influence", 1.0), ("action_blend_type", "REPLACE")):
                assign(block.animation_data, setting, value, undo)
            _keep_pose(block, undo)
            switch_action(block, bpy.data.actions[str(action)], slot, undo)
        yield


def action_digest(character: Character, name: str) -> list[dict[str, str]]:
    """Return the digests of the curves by which an action moves a character."""
    return [digests(action_curves(bpy.data.actions[name], slot)) for _, slot in _checked_roles(character, name)]


def _keep_pose(block: Any, undo: ExitStack) -> None:
    """Save what an action may overwrite, and reset the bones, since those that it does not key belong at rest."""
    if isinstance(block, bpy.types.Key):
        _keep(block.key_blocks, "value", 1, undo)
        return
    set_transform(block, transform_of(block), undo)
    undo.callback(setattr, block, "scale", block.scale[:])
    for channel, rest in REST_POSE.items() if block.pose else ():
        _keep(block.pose.bones, channel, len(rest), undo)
        block.pose.bones.foreach_set(channel, rest * len(block.pose.bones))


def _keep(items: Any, attribute: str, width: int, undo: ExitStack) -> None:
    values = [0.0] * (width * len(items))
    items.foreach_get(attribute, values)
    undo.callback(items.foreach_set, attribute, values)


def _checked_roles(character: Character, name: str) -> list[tuple[Any, str | None]]:
    action = bpy.data.actions.get(name)
    if not (roles := action and _roles(_animated_blocks(character), action)):
        known = ", ".join(actions_for(character)) or "none"
        raise TransferError(f"'{character.name}' has no action '{name}'; there are: {known}")
    return roles


def _roles(blocks: list[Any], action: Any) -> list[tuple[Any, str | None]]:
    """Return the data-blocks that use an action, or else those that its curves suit, each with its slot."""
    used = {block: slot_name(each) for block in blocks for each in players(block) if each.action == action}
    if any(map(_is_armature, blocks)):
        suited = [block for block in blocks if _is_armature(block) or isinstance(block, bpy.types.Key)]
    else:
        mover = next((each for each in blocks if isinstance(each, bpy.types.Object) and each.animation_data), None)
        suited = [block for block in blocks if block == mover or isinstance(block, bpy.types.Key)]
    for block in () if used else suited:
        if slots := [slot for slot in slots_for(action, block) if _suits(block, action_curves(action, slot))]:
            used[block] = slots[0]
    return list(used.items())


def _suits(block: Any, curves: Iterator[Any]) -> bool:
    for curve in islice(curves, PROBED_CURVES):
        if curve.data_path.startswith("pose.bones") or not _is_armature(block):
            with suppress(ValueError):
                block.path_resolve(curve.data_path)
                return True
    return False


def _is_armature(block: Any) -> bool:
    return getattr(block, "type", "") == "ARMATURE"


def _animated_blocks(character: Character) -> list[Any]:
    """Return the data-blocks whose actions can move a character."""
    blocks = [*empties_of(top := any_object(character.skeleton)), *ancestors(top)] if character.skeleton else []
    for obj in map(scene_object, character.parts):
        blocks += [each.object for each in obj.modifiers if each.type == "ARMATURE"]
        blocks += [obj.data.shape_keys, obj, *ancestors(obj)]
    return [block for block in dict.fromkeys(blocks) if block]
