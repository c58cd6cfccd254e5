"""The custom properties that the add-on keeps on objects."""

from typing import Any

from ..shared.errors import TransferError
from .objects import current_scene

# Blender does not save those of linked and overridden objects, so the scene has them, by each object's name.
OF_LINKED = "dilo_linked"


def notes(obj: Any) -> Any:
    return current_scene().get(OF_LINKED, {}).get(obj.name, {}) if obj.library or obj.override_library else obj


def set_note(obj: Any, name: str, value: Any) -> None:
    """None removes it."""
    if value is None:
        notes(obj).pop(name, None)
        return
    if notes(obj) == {}:
        current_scene()[OF_LINKED] = {**current_scene().get(OF_LINKED, {}), obj.name: {}}
    notes(obj)[name] = value


def read_versioned(obj: Any, name: str, version: int) -> dict[str, Any]:
    """A note's fields but its version, of which there are none if the object lacks it."""
    stored = notes(obj)[name].to_dict() if name in notes(obj) else {}
    if stored.pop("format_version", version) > version:
        raise TransferError(f"'{obj.name}' was changed by a newer release of DiLO; upgrade to work on it")
    return stored


def write_versioned(obj: Any, name: str, version: int, fields: dict[str, Any]) -> None:
    """Empty fields are left out, and so is a note that has no others."""
    kept = {field: value for field, value in fields.items() if value}
    set_note(obj, name, {"format_version": version, **kept} if kept else None)
