"""What the fields and the selection ask for."""

from typing import Any

from ..errors import TransferError
from ..link.clash import Clash
from ..request import SELECTED, KeysRequest, Request, Tuning
from ..scene.key_source import key_names
from ..scene.source import own_frames
from .settings import ANIMATION, EXPRESSIONS, GROUP, KEYS, SELECTION


def chosen_objects(context: Any, mode: str) -> tuple[Any, list[Any]]:
    """The source and the targets, as far as the fields or else the selection settle them."""
    settings, active = context.scene.dilo, context.view_layer.objects.active
    selected = [obj for obj in context.selected_objects if obj.type == "MESH"]
    if mode == EXPRESSIONS:
        return None, [settings.target] if settings.target else selected
    target = settings.target or (active if active and active.type == "MESH" and active != settings.source else None)
    others = [obj for obj in selected if obj != target]
    if mode == KEYS and len(others) > 1:
        others = [obj for obj in others if key_names(obj)]
    source = settings.source or (others[0] if len(others) == 1 else None)
    if mode == KEYS and source and not settings.target:
        return source, [obj for obj in selected if obj != source]
    return source, [target] if target else []


def chosen_request(context: Any) -> Request:
    settings = context.scene.dilo
    source, targets = chosen_objects(context, ANIMATION)
    if not (source and targets):
        raise TransferError("Select the animated mesh, then Shift-select the still one, or fill in both fields")
    first, last = (settings.frame_start, settings.frame_end) if settings.use_range else own_frames(source)
    return Request(source.name, targets[0].name, range(first, last + 1), _tuning(settings, ANIMATION))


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
