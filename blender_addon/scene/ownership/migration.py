"""Read format version 1 as version 2.

Version 1 stored names, and flagged its actions, but kept no fingerprints. So what still has the name that it was
given counts as unedited.
"""

import re
from collections.abc import Callable, Collection, Iterable
from typing import Any

from ..compat import action_curves, first_slot_handle, slot_by_handle
from ..playback import TRANSFORM_PATHS
from ..read.shape import POSING
from .overrides import MODIFIER_OFF, Override, identity

RESULT = "version 1"
# Stands for the digest of a strip that still has its track's name.
STRIP = "named as its track"
ACTION_NAME = re.compile(r".* (?P<take>\S+) (Root|Shapes)(\.\d+)?")
KEY_PATH = re.compile(r'key_blocks\["DiLO_\d+"\]\.value')


def upgraded_record(obj: Any, fields: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of a `Record`."""
    upgraded: dict[str, Any] = {
        "result": RESULT,
        "overrides": _switched_off(obj, fields.get("modifiers", []), POSING),
        "mirrors": _switched_off(obj, fields.get("mirrors", []), {"MIRROR"}),
        "mesh": fields.get("mesh"),
        "animation": [{"path": "", "had_data": False}, {"path": "data.shape_keys", "had_data": False}],
    }
    if names := fields.get("keys"):
        upgraded["keys"] = {"names": names, "added_basis": True}
    if transform := fields.get("transform"):
        upgraded["transform"] = transform
        if action := transform.get("action"):
            slot = getattr(action, "slots", {}).get(transform["slot"])
            upgraded["animation"][0] |= {"action": action, "slot": slot.handle if slot else 0}
    if before := fields.get("parenting"):
        bones = {name: {"name": before[name]} for name in ("bone", "rides") if before.get(name) is not None}
        upgraded["parenting"] = before | bones | {"holder": obj.parent}
    return upgraded


def upgraded_provenance(action: Any, digests: Callable[[Iterable[Any]], dict[str, str]]) -> dict[str, Any]:
    """Return the fields of a `Provenance`. Curves that were copied from the user's action count as added by them."""
    slot = first_slot_handle(action)
    curves = list(action_curves(action, slot_by_handle(action, slot)))
    written = [each for each in curves if each.data_path in TRANSFORM_PATHS or KEY_PATH.fullmatch(each.data_path)]
    named = ACTION_NAME.fullmatch(action.name)
    fields = {"name": action.name if named else "", "slot": slot}
    if not (written or action.name.endswith("Root")):  # It came along with copied shape keys.
        return fields | {"name": action.name, "written": digests(curves)}
    on_strip = named and named["take"] != "DiLO"
    return fields | {"result": RESULT, "written": digests(written), "strip": STRIP if on_strip else ""}


def _switched_off(obj: Any, stored: list[dict[str, Any]], types: Collection[str]) -> list[Override]:
    """Modifiers that have been renamed are those of these `types` that are off, in their order."""
    names = [each["name"] for each in stored]
    off = [each for each in obj.modifiers if each.type in types and not (each.show_viewport or each.show_render)]
    renamed = (each for each in off if each.name not in names)
    found = [obj.modifiers.get(name) or next(renamed, None) for name in names]
    return [
        {
            "path": "modifiers",
            "before": {"show_viewport": before["viewport"], "show_render": before["render"]},
            "after": MODIFIER_OFF,
            "item": identity(modifier, list(obj.modifiers)),
        }
        for before, modifier in zip(stored, found, strict=True)
        if modifier
    ]
