"""The panel in the 3D viewport's sidebar."""

import textwrap
from typing import Any

import bpy

from ..scene.source import own_frames
from .settings import chosen_objects
from .status import status

# Labels do not wrap by themselves. Pixels at an interface scale of one.
CHARACTER_WIDTH = 6.5
MARGINS = 85


class DILO_PT_transfer(bpy.types.Panel):
    bl_label = "Transfer Deformation"
    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"
    bl_category = "DiLO"

    def draw(self, context: Any) -> None:
        layout: Any = self.layout
        settings = context.scene.dilo
        source, target = chosen_objects(context)

        fields = layout.column()
        fields.enabled = not status.running
        for field, obj, origin in (("source", source, "Selected"), ("target", target, "Active")):
            fields.prop(settings, field)
            if obj and not getattr(settings, field):
                fields.label(text=f"{origin}: {obj.name}", icon="RESTRICT_SELECT_OFF", translate=False)
        fields.separator()
        fields.prop(settings, "use_range")
        if settings.use_range:
            row = fields.row(align=True)
            row.prop(settings, "frame_start")
            row.prop(settings, "frame_end")
        elif source:
            fields.label(text="Frames {} to {}".format(*own_frames(source)), icon="TIME")

        button = layout.row()
        button.scale_y = 1.5
        if status.running:
            button.operator("dilo.cancel", icon="CANCEL")
        else:
            button.operator("dilo.transfer", icon="SHAPEKEY_DATA")
        if status.error:
            _message(layout, context, status.error, "ERROR")
        elif status.progress and status.running:
            _message(layout, context, status.progress.text, "SORTTIME")
        elif status.progress:
            _message(layout, context, f"Last transfer: {status.progress.text}", "CHECKMARK")


def _message(layout: Any, context: Any, text: str, icon: str) -> None:
    width = (context.region.width / context.preferences.system.ui_scale - MARGINS) / CHARACTER_WIDTH
    lines = layout.box().column(align=True)
    for number, line in enumerate(textwrap.wrap(text, max(int(width), 12))):
        lines.label(text=line, icon="BLANK1" if number else icon, translate=False)
