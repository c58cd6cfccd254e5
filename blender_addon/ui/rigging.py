"""The sub-panel and the operators that rig a character, and that check its joints."""

from dataclasses import replace
from typing import Any

import bpy

from ..scene.landmarks import has_joints, store_joints
from ..scene.objects import scene_object
from ..scene.request import Character
from ..scene.rig.armature import edit_alone
from ..scene.rig.joints import confirm_guide, current_guide, remove_guide
from ..tasks.job import Progress, Steps
from ..tasks.rigging import check_joints, rig
from .choice import chosen_tuning
from .operator import Stepping
from .panel import CHECK_JOINTS, SubPanel, shown_choice
from .selection import chosen_characters, chosen_meshes, still_characters
from .settings import ANIMATION


class DILO_OT_rig(Stepping):
    """Give the selected characters a skeleton and skin weights, without a source"""

    bl_idname = "dilo.rig"
    bl_label = "Rig"

    def steps(self, context: Any) -> Steps[None]:
        settings = context.scene.dilo
        return rig(still_characters(context), chosen_tuning(settings, ANIMATION), settings.t_pose)


class DILO_OT_check_joints(Stepping):
    """Show where the joints of the active character are taken to be, so that you can drag them and confirm them"""

    bl_idname = "dilo.check_joints"
    bl_label = CHECK_JOINTS
    __annotations__ = {"character": bpy.props.StringProperty(options={"HIDDEN", "SKIP_SAVE"})}

    def steps(self: Any, context: Any) -> Steps[None]:
        (source, targets), tuning = chosen_characters(context), chosen_tuning(context.scene.dilo, ANIMATION)
        character = _meant(context, self.character, [each for each in (*targets, source) if each])
        if character == source and targets:
            tuning = replace(tuning, target_facing=tuning.source_facing, target_up=tuning.source_up)
        yield from check_joints(character, tuning)
        if (guide := current_guide()).visible_get():
            edit_alone(guide)


class DILO_OT_confirm_joints(Stepping):
    """Keep the joints as they are shown on the character, for every later transfer and rig"""

    bl_idname = "dilo.confirm_joints"
    bl_label = "Confirm Joints"

    def steps(self, context: Any) -> Steps[None]:
        yield Progress(f"Confirmed {confirm_guide()} joints", 1.0)


class DILO_OT_discard_joints(Stepping):
    """Stop checking the joints, and keep none of your changes"""

    bl_idname = "dilo.discard_joints"
    bl_label = "Discard Joints"

    def steps(self, context: Any) -> Steps[None]:
        remove_guide()
        yield Progress("Left the joints as they were", 1.0)


class DILO_OT_clear_joints(Stepping):
    """Forget the confirmed joints of the source and the targets"""

    bl_idname = "dilo.clear_joints"
    bl_label = "Clear Joints"

    def steps(self, context: Any) -> Steps[None]:
        for obj in chosen_meshes(context):
            store_joints(obj, {})
        yield Progress("Cleared the confirmed joints", 1.0)


class DILO_PT_rig(SubPanel):
    bl_label = "Rig"

    def draw(self, context: Any) -> None:
        layout: Any = self.layout
        row = layout.row()
        row.operator("dilo.rig", icon="ARMATURE_DATA")
        row.prop(context.scene.dilo, "t_pose")
        row = layout.row(align=True)
        row.operator("dilo.check_joints", icon="BONE_DATA")
        row.operator("dilo.clear_joints", text="", icon="X")
        source, targets = shown_choice(context)
        for character in filter(None, (source, *targets)):
            if any(has_joints(scene_object(name)) for name in character.parts):
                layout.label(text=f"{character.name}: confirmed", icon="BONE_DATA", translate=False)


def _meant(context: Any, name: str, chosen: list[Character]) -> Character:
    """Return the character of that name; without one, the active one among those chosen, or else the last target."""
    active = context.active_object and context.active_object.name
    found = (each for each in chosen if (each.name == name if name else active in each.parts))
    return next(found, None) or still_characters(context)[-1]
