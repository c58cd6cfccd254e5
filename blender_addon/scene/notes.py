"""The custom properties that the add-on keeps on objects."""

from typing import Any
from uuid import uuid4

from ..shared.errors import TransferError
from .objects import current_scene

# Blender does not save those of linked and overridden objects, so the scene has an entry for each such object.
OF_LINKED = "dilo_linked"
# The field by which an entry points to its object. Entries of release 0.1 have only the object's name as their key.
OBJECT = "object"


def notes(obj: Any) -> Any:
    """Return the mapping that holds an object's custom properties."""
    if not (obj.library or obj.override_library):
        return obj
    entries = current_scene().get(OF_LINKED, {}).items()
    return next((each for name, each in entries if each.get(OBJECT) == obj or _is_named(each, name, obj)), {})


def _is_named(entry: Any, name: str, obj: Any) -> bool:
    return OBJECT not in entry and name == obj.name


def set_note(obj: Any, name: str, value: Any) -> None:
    """Set a custom property, or remove it if `value` is None."""
    if value is None:
        notes(obj).pop(name, None)
        return
    if notes(obj) == {}:
        current_scene()[OF_LINKED] = {**current_scene().get(OF_LINKED, {}), uuid4().hex: {OBJECT: obj}}
    notes(obj)[name] = value


def read_versioned(obj: Any, name: str, version: int) -> dict[str, Any]:
    """Return a custom property's fields, its `format_version` among them, or none if the object lacks it."""
    stored = notes(obj)[name].to_dict() if name in notes(obj) else {}
    return checked_version(stored, version, obj.name)


def checked_version(stored: dict[str, Any], version: int, name: str) -> dict[str, Any]:
    if stored.get("format_version", version) > version:
        raise newer_release_error(name)
    return stored


def newer_release_error(name: str) -> TransferError:
    return TransferError(f"'{name}' was changed by a newer release of DiLO; upgrade to work on it")


def write_versioned(obj: Any, name: str, version: int, fields: dict[str, Any]) -> None:
    """Store the fields that are not empty, and remove the property if all are."""
    kept = {field: value for field, value in fields.items() if value}
    set_note(obj, name, {"format_version": version, **kept} if kept else None)
