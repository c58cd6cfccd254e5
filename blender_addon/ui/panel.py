"""The panel in the 3D viewport's sidebar."""

import textwrap
from typing import Any

import bpy

from ..scene.objects import scene_object
from ..scene.ownership.remove import is_changed
from ..scene.read.key_source import key_names
from ..scene.read.takes import take_of
from ..scene.request import Character, Output
from ..scene.rig.joints import current_guide
from ..shared.errors import TransferError
from .selection import chosen_characters, chosen_for_keys, field, field_name
from .settings import ACTIONS, ALL, ANIMATION, COMPACT, EXPRESSIONS, GROUP, KEYS, POSE, RANGE, WHOLE
from .status import status

# Labels do not wrap by themselves. Pixels at an interface scale of one.
CHARACTER_WIDTH = 6.5
MARGINS = 85
CHECK_JOINTS = "Check Joints"
OPERATORS = {ANIMATION: "dilo.transfer", KEYS: "dilo.copy_keys", EXPRESSIONS: "dilo.add_expressions"}


class Sidebar(bpy.types.Panel):
    """The base of the panels, which is not registered itself."""

    bl_space_type = "VIEW_3D"
    bl_region_type = "UI"
    bl_category = "DiLO"


class SubPanel(Sidebar):
    bl_parent_id = "DILO_PT_transfer"
    bl_options = {"DEFAULT_CLOSED"}  # noqa: RUF012


class DILO_PT_transfer(Sidebar):
    bl_label = "Transfer Deformation"

    def draw(self, context: Any) -> None:
        layout: Any = self.layout
        settings = context.scene.dilo
        source, targets = shown_choice(context)

        fields = layout.column()
        fields.enabled = not status.running
        fields.column(align=True).prop(settings, "mode", expand=True)
        fields.separator()
        if settings.mode != EXPRESSIONS:
            _side(fields, settings, "source", [source] if source else [])
        _side(fields, settings, "target", targets)
        fields.separator()
        if settings.mode == ANIMATION:
            _frames(fields, settings, source)
            fields.separator()
            fields.prop(settings, "output")
        else:
            if source and key_names(obj := scene_object(source.name)):
                _ticks(fields, "keys", obj.data.shape_keys, "key_blocks", settings, "listed_key")
            row = fields.row()
            row.label(text="Same Name:")
            row.prop(settings, "clash", text="")

        button = layout.row(align=True)
        button.scale_y = 1.5
        if status.running:
            button.operator("dilo.cancel", icon="CANCEL")
        else:
            button.operator(
                OPERATORS[settings.mode], icon="ARMATURE_DATA" if _keys_bones(settings) else "SHAPEKEY_DATA"
            )
            if settings.mode == ANIMATION and any(is_changed(scene_object(n)) for each in targets for n in each.parts):
                button.operator("dilo.remove", text="", icon="TRASH")
        if status.error:
            show_message(layout, context, status.error, "ERROR")
            _offer_joints(layout, source, targets)
        elif status.progress:
            show_message(layout, context, status.progress.text, "SORTTIME" if status.running else "CHECKMARK")
        if current_guide():
            row = layout.row(align=True)
            row.operator("dilo.confirm_joints", icon="CHECKMARK")
            row.operator("dilo.discard_joints", text="", icon="X")


class DILO_PT_options(SubPanel):
    bl_label = "Options"

    def draw(self, context: Any) -> None:
        layout: Any = self.layout
        settings = context.scene.dilo
        source, targets = shown_choice(context)
        layout.enabled = not status.running
        if settings.mode == ANIMATION:
            layout.prop(settings, "keying")
            if settings.keying == COMPACT:
                layout.prop(settings, "tolerance")
            row = layout.row()
            row.prop(settings, "contacts")
            if settings.output == Output.NEW_ARMATURE.value:
                row.prop(settings, "residual")
        layout.prop(settings, "strength")
        sides = {"source": source} if settings.mode != EXPRESSIONS else {}
        sides["target"] = targets[0] if targets else None
        for side, character in sides.items():
            layout.prop(settings, f"{side}_mask")
            if character and character.parts and getattr(settings, f"{side}_mask") == GROUP:
                richest = max(map(scene_object, character.parts), key=lambda obj: len(obj.vertex_groups))
                layout.prop_search(settings, f"{side}_group", richest, "vertex_groups")
        if any(getattr(settings, f"{side}_mask") != WHOLE for side in sides):
            layout.prop(settings, "softness")
        if settings.mode != EXPRESSIONS:
            layout.prop(settings, "model")


def shown_choice(context: Any) -> tuple[Character | None, list[Character]]:
    """Return the source and the targets, or none if the choice is invalid: pressing a button then says why."""
    try:
        if context.scene.dilo.mode == ANIMATION:
            source, targets = chosen_characters(context)
        else:
            source, targets = chosen_for_keys(context, context.scene.dilo.mode)
        for name in (name for each in (source, *targets) if each for name in each.parts):
            scene_object(name)
    except TransferError:
        return None, []
    return source, targets


def _offer_joints(layout: Any, source: Character | None, targets: list[Character]) -> None:
    """Draw the button that a refusal speaks of, for the character that it names."""
    named = [each for each in (*targets, source) if each and each.parts and f"'{each.name}'" in status.error]
    if CHECK_JOINTS in status.error:
        layout.operator("dilo.check_joints", icon="BONE_DATA").character = named[0].name if named else ""


def _keys_bones(settings: Any) -> bool:
    return settings.mode == ANIMATION and settings.output != Output.SHAPE_KEYS.value


def _side(layout: Any, settings: Any, side: str, chosen: list[Character]) -> None:
    """Draw the Source or Target field, and the characters that it or else the selection stands for."""
    row = layout.row(align=True)
    row.prop(settings, field_name(settings, side))
    if settings.mode == ANIMATION:
        row.prop(settings, f"{side}_is_collection", text="", icon="OUTLINER_COLLECTION")
    for each in chosen:
        if len(each.parts) > 1 or not field(settings, side):
            text = each.name if len(each.parts) < 2 else f"{each.name} ({len(each.parts)} meshes)"
            layout.label(text=text, icon="RESTRICT_SELECT_OFF", translate=False)


def _frames(layout: Any, settings: Any, source: Character | None) -> None:
    layout.prop(settings, "frames", text="")
    if settings.frames == RANGE:
        row = layout.row(align=True)
        row.prop(settings, "frame_start")
        row.prop(settings, "frame_end")
    elif settings.frames == ACTIONS:
        _ticks(layout, "actions", bpy.data, "actions", settings, "listed_action")
        layout.row().prop(settings, "layout", expand=True)
    elif settings.frames == ALL and source:
        frames = take_of(source).frames
        layout.label(text=f"Frames {frames[0]} to {frames[-1]}", icon="TIME")
    row = layout.row()
    if settings.frames != POSE:
        row.prop(settings, "frame_step")
    row.prop(settings, "in_place")


def _ticks(layout: Any, kind: str, *where: Any) -> None:
    layout.template_list(f"DILO_UL_{kind}", "", *where, rows=5)
    row = layout.row(align=True)
    for which in ("ALL", "NONE"):
        row.operator(f"dilo.choose_{kind}", text=which.title()).which = which


def show_message(layout: Any, context: Any, text: str, icon: str) -> None:
    width = (context.region.width / context.preferences.system.ui_scale - MARGINS) / CHARACTER_WIDTH
    lines = layout.box().column(align=True)
    for number, line in enumerate(textwrap.wrap(text, max(int(width), 12))):
        lines.label(text=line, icon="BLANK1" if number else icon, translate=False)
