"""The operators for checking a match, and for the model's other uses."""

from pathlib import Path
from typing import Any

import bpy

from ..scene.characters import PROP
from ..scene.notes import set_note
from ..scene.read.takes import actions_for, take_of
from ..scene.write.marking import remove_landmarks
from ..scene.write.paint import unpaint
from ..shared.errors import TransferError
from ..tasks import explore
from ..tasks.job import Progress, Steps
from ..tasks.training_set import export_training_set
from .choice import chosen_model, chosen_request
from .operator import Stepping
from .selection import chosen_meshes, chosen_pair, selected_characters


class DILO_OT_preview(Stepping):
    """Fit the meshes, and colour them alike where the transfer would match them"""

    bl_idname = "dilo.preview"
    bl_label = "Preview Match"

    def steps(self, context: Any) -> Steps[None]:
        yield from explore.preview(chosen_request(context))
        _show_colours("VERTEX")


class DILO_OT_attention(Stepping):
    """Paint the regions of the active character that each of the model's encoders relies on"""

    bl_idname = "dilo.attention"
    bl_label = "Paint Attention"

    def steps(self, context: Any) -> Steps[None]:
        yield from explore.attention(_some_characters(context)[-1], chosen_model(context))
        _show_colours("VERTEX")


class DILO_OT_unpaint(Stepping):
    """Remove the colours of the match and of attention from all meshes"""

    bl_idname = "dilo.unpaint"
    bl_label = "Clear Colours"

    def steps(self, context: Any) -> Steps[None]:
        unpaint(obj for obj in context.scene.objects if obj.type == "MESH" and not obj.data.library)
        _show_colours("MATERIAL")
        yield Progress("Cleared the colours", 1.0)


class DILO_OT_clear_landmarks(Stepping):
    """Remove the landmarks of the source and the targets"""

    bl_idname = "dilo.clear_landmarks"
    bl_label = "Clear Landmarks"

    def steps(self, context: Any) -> Steps[None]:
        for obj in chosen_meshes(context):
            remove_landmarks(obj)
        yield Progress("Cleared the landmarks", 1.0)


class DILO_OT_toggle_prop(bpy.types.Operator):
    """A prop is left out of the fit, and moves rigidly with what holds it"""

    bl_idname = "dilo.toggle_prop"
    bl_label = "Prop"
    bl_options = {"INTERNAL", "UNDO"}  # noqa: RUF012
    __annotations__ = {"value": bpy.props.BoolProperty()}

    def execute(self: Any, context: Any) -> set[Any]:
        set_note(context.active_object, PROP, self.value)
        return {"FINISHED"}


class DILO_OT_blend(Stepping):
    """Add a copy of the target, with sliders that take it to the source's pose and to its shape"""

    bl_idname = "dilo.blend"
    bl_label = "Add Blend"

    def steps(self, context: Any) -> Steps[None]:
        source, targets = chosen_pair(context)
        return explore.blend(targets[-1], source, chosen_model(context))


class DILO_OT_sample(Stepping):
    """Add copies of the active character in random poses or shapes; with nothing selected, of the model's own mesh"""

    bl_idname = "dilo.sample"
    bl_label = "Sample"

    def steps(self, context: Any) -> Steps[None]:
        settings, like = context.scene.dilo, selected_characters(context)[-1:]
        return explore.sample(like, chosen_model(context), settings.vary, settings.count, settings.seed)


class DILO_OT_export_set(Stepping):
    """Write the selected characters, in the ticked actions or else all of theirs, as a data set for 'dilo train'"""

    bl_idname = "dilo.export_set"
    bl_label = "Export Training Set"
    bl_options = set()  # noqa: RUF012

    def steps(self, context: Any) -> Steps[None]:
        settings, takes = context.scene.dilo, {}
        if not settings.set_folder or (settings.set_folder.startswith("//") and not bpy.data.filepath):
            raise TransferError("Choose a folder for the training set")
        for character in _some_characters(context):
            own = actions_for(character)
            chosen = [name for name in own if name in settings.actions] or own
            takes[character] = [take_of(character, name, settings.frame_step) for name in chosen or (None,)]
        return export_training_set(takes, Path(bpy.path.abspath(settings.set_folder)))


def _some_characters(context: Any) -> list[Any]:
    if not (characters := selected_characters(context)):
        raise TransferError("Select a character")
    return characters


def _show_colours(kind: str) -> None:
    context: Any = bpy.context
    for area in (area for window in context.window_manager.windows for area in window.screen.areas):
        if area.type == "VIEW_3D" and (kind == "VERTEX" or area.spaces.active.shading.color_type == "VERTEX"):
            area.spaces.active.shading.color_type = kind
