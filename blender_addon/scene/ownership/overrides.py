"""Settings of the user's that a transfer changes, stored so that they are found again after renames."""

from contextlib import ExitStack
from functools import reduce
from typing import Any

from ..write.changes import assign
from .bones import bone_reference, referenced_bone

# The `path` from the object to a struct, or to a collection and the `item` in it, and its values `before` and `after`.
# With a `bone`, the path starts from that pose bone.
Override = dict[str, Any]
MODIFIER_OFF = {"show_viewport": False, "show_render": False}


def override(
    obj: Any, path: str, values: dict[str, Any], undo: ExitStack, item: Any = None, bone: str = ""
) -> list[Override]:
    """Set `values` on the struct at `path`, or on an `item` of the collection there. Return the change, if any."""
    holder = _resolved(obj.pose.bones[bone] if bone else obj, path)
    struct = holder if item is None else item
    after = {name: value for name, value in values.items() if getattr(struct, name) != value}
    if not after:
        return []
    change = {"path": path, "before": {name: getattr(struct, name) for name in after}, "after": after}
    change |= {"bone": bone_reference(obj, bone)} if bone else {}
    for name, value in after.items():
        assign(struct, name, value, undo)
    return [change if item is None else change | {"item": identity(item, list(holder))}]


def restore(obj: Any, overrides: list[Override], undo: ExitStack) -> None:
    """Put back each value that is still as the transfer left it. One that the user has set since is theirs."""
    for change in reversed(overrides):
        start = obj.pose.bones.get(referenced_bone(obj, change["bone"])) if "bone" in change else obj
        struct = _resolved(start, change["path"])
        if struct is not None and "item" in change:
            struct = _found(list(struct), change["item"], change["after"])
        for name, value in change["after"].items() if struct is not None else ():
            if getattr(struct, name) == value:
                assign(struct, name, change["before"][name], undo)


def _resolved(obj: Any, path: str) -> Any:
    return reduce(lambda struct, name: getattr(struct, name, None), filter(None, path.split(".")), obj)


def _label(item: Any) -> str:
    return item.name if hasattr(item, "name") else f"{item.data_path}[{item.array_index}]"


def identity(item: Any, items: list[Any]) -> dict[str, Any]:
    """Return what tells an item of a collection from the other `items`, also after it is renamed."""
    return {
        "uid": getattr(item, "persistent_uid", 0),
        "type": getattr(item, "type", ""),
        "label": _label(item),
        "index": items.index(item),
        "siblings": list(map(_label, items)),
    }


def _found(items: list[Any], stored: dict[str, Any], state: dict[str, Any]) -> Any:
    """Only modifiers have an identifier. Anything else that is renamed is told by its type, state and place."""
    if stored["uid"] and all(hasattr(each, "persistent_uid") for each in items):
        return next((each for each in items if each.persistent_uid == stored["uid"]), None)
    alike = [each for each in items if getattr(each, "type", "") == stored["type"]]
    alike = [each for each in alike if any(getattr(each, name) == value for name, value in state.items())]
    named = [each for each in alike if _label(each) == stored["label"]]
    renamed = [each for each in alike if _label(each) not in stored["siblings"]]
    return min(named or renamed, key=lambda each: abs(items.index(each) - stored["index"]), default=None)
