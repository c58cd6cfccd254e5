"""What plays on a data-block: its active action, its NLA strips and its drivers."""

from collections.abc import Iterator
from typing import Any

from .compat import curves_in

TRANSFORM_PATHS = {"location", "rotation_euler", "rotation_quaternion", "rotation_axis_angle"}
DELTA_PATHS = {"delta_location", "delta_rotation_euler", "delta_rotation_quaternion"}
SCALE_PATHS = {"scale", "delta_scale"}
# With these settings the active action overrides the strips below it.
UNBLENDED = {"action_blend_type": "REPLACE", "action_influence": 1.0, "action_extrapolation": "HOLD"}


def animated_blocks(obj: Any) -> dict[str, Any]:
    """Return the data-blocks that hold an object's animation, by their path from it: itself and its shape keys."""
    keys = getattr(obj.data, "shape_keys", None)
    return {"": obj} | ({"data.shape_keys": keys} if keys else {})


def action_strips(holder: Any) -> Iterator[Any]:
    """Yield the strips of a track or a meta strip that have an action."""
    for strip in holder.strips:
        yield from [strip] if strip.action else action_strips(strip)


def players(block: Any) -> list[Any]:
    """Return all that has an action on a data-block: its animation data, then its strips."""
    if not (animation := block and block.animation_data):
        return []
    strips = [strip for track in animation.nla_tracks for strip in action_strips(track)]
    return [animation, *strips] if animation.action else strips


def all_curves(block: Any) -> list[Any]:
    """Return a data-block's drivers, and the F-curves of its action and its strips."""
    if not (block and block.animation_data):
        return []
    return [*block.animation_data.drivers, *(curve for player in players(block) for curve in curves_in(player))]


def animated_paths(block: Any) -> set[str]:
    """Return the data paths of a data-block that have a driver or keyframes."""
    return {curve.data_path for curve in all_curves(block)}


def playing_tracks(animation: Any) -> list[Any]:
    """Return the NLA tracks that Blender evaluates."""
    tracks = list(animation.nla_tracks) if animation.use_nla else []
    return [each for each in tracks if each.is_solo] or [each for each in tracks if not each.mute]


def has_solo(animation: Any) -> bool:
    """Return whether a solo track silences the other tracks and the active action."""
    return any(track.is_solo for track in playing_tracks(animation))


def action_blending(animation: Any) -> dict[str, Any]:
    """Return the settings with which the active action is blended. Its own count only on top of strips."""
    blends = any(track.strips for track in playing_tracks(animation))
    return {name: getattr(animation, name) for name in UNBLENDED} if blends else UNBLENDED


def struct_path(data_path: str) -> str:
    """Return the path of what a property belongs to, such as `key_blocks["Smile"]` for that key's value."""
    return data_path.rpartition(".")[0]
