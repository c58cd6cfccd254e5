"""The lists in which the source's shape keys and actions are ticked."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any

import bpy
from bpy.props import EnumProperty, StringProperty

from ..scene.read.key_source import shared_key_names
from ..scene.read.takes import actions_for
from ..shared.errors import TransferError
from .selection import chosen_characters, chosen_for_keys
from .settings import KEYS


class Keys:
    """All are ticked at first, so the settings list those that are not."""

    operator, setting, lists_ticked = "dilo.choose_keys", "left_out", False

    @staticmethod
    def offered(context: Any) -> Collection[str]:
        with suppress(TransferError):
            if source := chosen_for_keys(context, KEYS)[0]:
                return shared_key_names(source)
        return ()


class Actions:
    operator, setting, lists_ticked = "dilo.choose_actions", "actions", True

    @staticmethod
    def offered(context: Any) -> Collection[str]:
        with suppress(TransferError):
            if source := chosen_characters(context)[0]:
                return actions_for(source)
        return ()


class TickList(bpy.types.UIList):
    kind: type[Keys | Actions]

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
        ticked = (item.name in getattr(context.scene.dilo, self.kind.setting)) == self.kind.lists_ticked
        row = layout.row(align=True)
        button = row.operator(self.kind.operator, text="", icon=f"CHECKBOX_{'' if ticked else 'DE'}HLT", emboss=False)
        button.which, button.key = "ONE", item.name
        row.label(text=item.name, translate=False)

    def filter_items(self, context: Any, data: Any, property: Any) -> Any:
        wanted = {name for name in self.kind.offered(context) if self.filter_name.lower() in name.lower()}
        return [self.bitflag_filter_item * (each.name in wanted) for each in getattr(data, property)], []


class Ticking(bpy.types.Operator):
    bl_options = {"INTERNAL", "UNDO"}  # noqa: RUF012

    def execute(self: Any, context: Any) -> set[Any]:
        listed = getattr(context.scene.dilo, self.kind.setting)
        if self.which == "ONE":
            names: Collection[str] = set(listed.keys()) ^ {self.key}
        else:
            names = self.kind.offered(context) if (self.which == "ALL") == self.kind.lists_ticked else ()
        listed.clear()
        for name in names:
            listed.add().name = name
        return {"FINISHED"}


TICKING = {
    "which": EnumProperty(items=[(each, each.title(), "") for each in ("ONE", "ALL", "NONE")]),
    "key": StringProperty(),
}


class DILO_UL_keys(TickList):
    kind = Keys


class DILO_UL_actions(TickList):
    kind = Actions


class DILO_OT_choose_keys(Ticking):
    """Choose the shape keys to transfer"""

    bl_idname, bl_label, kind = Keys.operator, "Choose Shape Keys", Keys
    __annotations__ = TICKING


class DILO_OT_choose_actions(Ticking):
    """Choose the actions to transfer"""

    bl_idname, bl_label, kind = Actions.operator, "Choose Actions", Actions
    __annotations__ = TICKING
