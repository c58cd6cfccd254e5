"""The list in which the source's shape keys are ticked."""

from typing import Any

import bpy
from bpy.props import EnumProperty, StringProperty

from ..scene.key_source import key_names
from .choice import chosen_objects
from .settings import KEYS


class DILO_UL_keys(bpy.types.UIList):
    def draw_item(
        self,
        context: Any,
        layout: Any,
        data: Any,
        item: Any,
        icon: Any,
        active_data: Any,
        active_property: Any,
        index: Any = 0,
        flt_flag: Any = 0,
    ) -> None:
        tick = "CHECKBOX_DEHLT" if item.name in context.scene.dilo.left_out else "CHECKBOX_HLT"
        row = layout.row(align=True)
        button = row.operator("dilo.choose_keys", text="", icon=tick, emboss=False)
        button.which, button.key = "ONE", item.name
        row.label(text=item.name, translate=False)

    def filter_items(self, context: Any, data: Any, property: Any) -> Any:
        """The list's own search, and never the rest shape."""
        wanted = self.filter_name.lower()
        shown = [index > 0 and wanted in key.name.lower() for index, key in enumerate(getattr(data, property))]
        return [self.bitflag_filter_item * each for each in shown], []


class DILO_OT_choose_keys(bpy.types.Operator):
    """Choose the shape keys to transfer"""

    bl_idname = "dilo.choose_keys"
    bl_label = "Choose Shape Keys"
    bl_options = {"INTERNAL", "UNDO"}  # noqa: RUF012
    __annotations__ = {
        "which": EnumProperty(items=[(each, each.title(), "") for each in ("ONE", "ALL", "NONE")]),
        "key": StringProperty(),
    }

    def execute(self: Any, context: Any) -> set[Any]:
        left_out, source = context.scene.dilo.left_out, chosen_objects(context, KEYS)[0]
        names = {"ONE": set(left_out.keys()) ^ {self.key}, "ALL": (), "NONE": key_names(source) if source else ()}
        left_out.clear()
        for name in names[self.which]:
            left_out.add().name = name
        return {"FINISHED"}
