"""The sub-panels for checking a match, and for the model's other uses."""

from typing import Any

from ..scene.characters import character_of, props_among
from ..scene.objects import scene_object
from ..scene.write.copies import BLEND, SLIDERS
from ..scene.write.marking import landmark_numbers
from .panel import SubPanel, shown_choice
from .settings import ANIMATION


class DILO_PT_match(SubPanel):
    bl_label = "Match"

    def draw(self, context: Any) -> None:
        layout: Any = self.layout
        row = layout.row(align=True)
        row.operator("dilo.preview", icon="COLOR")
        row.operator("dilo.unpaint", text="", icon="X")
        row = layout.row(align=True)
        row.operator("dilo.place_landmarks", icon="PINNED")
        row.prop(context.scene.dilo, "show_landmarks", text="", icon="HIDE_OFF")
        row.operator("dilo.clear_landmarks", text="", icon="X")
        if context.scene.dilo.mode == ANIMATION:
            _directions(layout, context.scene.dilo)
        source, targets = shown_choice(context)
        for character in filter(None, (source, *targets)):
            if numbers := landmark_numbers(character):
                layout.label(text=f"{character.name}: {len(numbers)}", icon="PINNED", translate=False)
        active = context.active_object
        if active and active.type == "MESH":
            own = next((each for each in (source, *targets) if each and active.name in each.parts), None)
            if len(parts := (own or character_of(active)).parts) > 1:
                is_prop = active.name in props_among(list(map(scene_object, parts)))
                tick, text = f"CHECKBOX_{'' if is_prop else 'DE'}HLT", f"{active.name} Is a Prop"
                layout.operator("dilo.toggle_prop", text=text, icon=tick, translate=False).value = not is_prop


class DILO_PT_explore(SubPanel):
    bl_label = "Explore the Model"

    def draw(self, context: Any) -> None:
        layout: Any = self.layout
        settings, active = context.scene.dilo, context.active_object
        column = layout.column(align=True)
        column.operator("dilo.blend", icon="ARROW_LEFTRIGHT")
        for handle in (each for each in (active, active and active.parent) if each and each.get(BLEND)):
            for slider in SLIDERS:
                column.prop(handle, f'["{slider}"]', text=slider, slider=True)
        column = layout.column(align=True)
        column.operator("dilo.sample", icon="RNDCURVE")
        column.row(align=True).prop(settings, "vary", expand=True)
        row = column.row(align=True)
        row.prop(settings, "count")
        row.prop(settings, "seed")
        row = layout.row(align=True)
        row.operator("dilo.attention", icon="BRUSH_DATA")
        row.operator("dilo.unpaint", text="", icon="X")
        column = layout.column(align=True)
        column.operator("dilo.export_set", icon="EXPORT")
        column.prop(settings, "set_folder", text="")


def _directions(layout: Any, settings: Any) -> None:
    grid = layout.grid_flow(row_major=True, columns=3, even_columns=True, align=True)
    for text in ("", "Facing", "Up"):
        grid.label(text=text)
    for side in ("source", "target"):
        grid.label(text=side.title())
        grid.prop(settings, f"{side}_facing", text="")
        grid.prop(settings, f"{side}_up", text="")
