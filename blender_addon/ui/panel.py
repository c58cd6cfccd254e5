"""The panel in the 3D viewport's sidebar."""

import textwrap
from typing import Any

import bpy

from ..scene.key_source import key_names
from ..scene.source import own_frames
from .choice import chosen_objects
from .settings import ANIMATION, EXPRESSIONS, GROUP, KEYS, WHOLE
from .status import status

# Labels do not wrap by themselves. Pixels at an interface scale of one.
CHARACTER_WIDTH = 6.5
MARGINS = 85
OPERATORS = {ANIMATION: "dilo.transfer", KEYS: "dilo.copy_keys", EXPRESSIONS: "dilo.add_expressions"}


class DILO_PT_transfer(bpy.types.Panel):
    bl_label = "Transfer Deformation"
    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"
    bl_category = "DiLO"

    def draw(self, context: Any) -> None:
        layout: Any = self.layout
        settings = context.scene.dilo
        source, targets = chosen_objects(context, settings.mode)

        fields = layout.column()
        fields.enabled = not status.running
        fields.column(align=True).prop(settings, "mode", expand=True)
        fields.separator()
        if settings.mode != EXPRESSIONS:
            _object_field(fields, settings, "source", [source] if source else [])
        _object_field(fields, settings, "target", targets)
        fields.separator()
        if settings.mode == ANIMATION:
            _frames(fields, settings, source)
        else:
            if source and key_names(source):
                _keys(fields, settings, source)
            row = fields.row()
            row.label(text="Same Name:")
            row.prop(settings, "clash", text="")

        button = layout.row()
        button.scale_y = 1.5
        if status.running:
            button.operator("dilo.cancel", icon="CANCEL")
        else:
            button.operator(OPERATORS[settings.mode], icon="SHAPEKEY_DATA")
        if status.error:
            _message(layout, context, status.error, "ERROR")
        elif status.progress and status.running:
            _message(layout, context, status.progress.text, "SORTTIME")
        elif status.progress:
            _message(layout, context, f"Last transfer: {status.progress.text}", "CHECKMARK")


class DILO_PT_options(bpy.types.Panel):
    bl_label = "Options"
    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"
    bl_parent_id = "DILO_PT_transfer"
    bl_options = {"DEFAULT_CLOSED"}  # noqa: RUF012

    def draw(self, context: Any) -> None:
        layout: Any = self.layout
        settings = context.scene.dilo
        source, targets = chosen_objects(context, settings.mode)
        layout.enabled = not status.running
        layout.prop(settings, "strength")
        sides = {"source": source} if settings.mode != EXPRESSIONS else {}
        sides["target"] = targets[0] if targets else None
        for side, obj in sides.items():
            layout.prop(settings, f"{side}_mask")
            if obj and getattr(settings, f"{side}_mask") == GROUP:
                layout.prop_search(settings, f"{side}_group", obj, "vertex_groups")
        if any(getattr(settings, f"{side}_mask") != WHOLE for side in sides):
            layout.prop(settings, "softness")
        if settings.mode != EXPRESSIONS:
            layout.prop(settings, "model")


def _object_field(layout: Any, settings: Any, field: str, chosen: list[Any]) -> None:
    """The field, and if it is empty, what the selection gives instead."""
    layout.prop(settings, field)
    if chosen and not getattr(settings, field):
        layout.label(text=", ".join(obj.name for obj in chosen), icon="RESTRICT_SELECT_OFF", translate=False)


def _frames(layout: Any, settings: Any, source: Any) -> None:
    layout.prop(settings, "use_range")
    if settings.use_range:
        row = layout.row(align=True)
        row.prop(settings, "frame_start")
        row.prop(settings, "frame_end")
    elif source:
        layout.label(text="Frames {} to {}".format(*own_frames(source)), icon="TIME")


def _keys(layout: Any, settings: Any, source: Any) -> None:
    layout.template_list("DILO_UL_keys", "", source.data.shape_keys, "key_blocks", settings, "listed_key", rows=5)
    row = layout.row(align=True)
    for which in ("ALL", "NONE"):
        row.operator("dilo.choose_keys", text=which.title()).which = which


def _message(layout: Any, context: Any, text: str, icon: str) -> None:
    width = (context.region.width / context.preferences.system.ui_scale - MARGINS) / CHARACTER_WIDTH
    lines = layout.box().column(align=True)
    for number, line in enumerate(textwrap.wrap(text, max(int(width), 12))):
        lines.label(text=line, icon="BLANK1" if number else icon, translate=False)
