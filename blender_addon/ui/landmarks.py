"""Place landmarks by clicking in the viewport, and show them there."""

from typing import Any

import blf
import bpy
from bpy_extras import view3d_utils
from mathutils import Vector

from ..scene.characters import character_of
from ..scene.landmarks import stored_landmarks
from ..scene.objects import evaluated, scene_object
from ..scene.write.marking import add_landmark, remove_landmarks
from .status import status

HELP = "Click the same places, in the same order, on each character. Backspace: take one back. Esc or Enter: finish"
# Pixels at an interface scale of one, and a colour that shows on skin and on the default grey.
TEXT_SIZE, DOT_OFFSET, COLOUR = 16, (-6, -5), (1.0, 0.85, 0.1, 1.0)


class DILO_OT_place_landmarks(bpy.types.Operator):
    """Click matching places, such as hands, feet and nose, on the source and then on the target"""

    bl_idname = "dilo.place_landmarks"
    bl_label = "Place Landmarks"
    bl_options = {"UNDO"}  # noqa: RUF012

    @classmethod
    def poll(cls, context: Any) -> bool:
        return bool(context.area) and context.area.type == "VIEW_3D" and context.mode == "OBJECT" and not status.running

    def invoke(self, context: Any, event: Any) -> set[Any]:
        self._placed: list[tuple[str, int]] = []
        context.workspace.status_text_set(HELP)
        context.window.cursor_modal_set("CROSSHAIR")
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: Any, event: Any) -> set[Any]:
        if event.type.startswith(("MIDDLEMOUSE", "WHEEL", "TRACKPAD", "NUMPAD", "NDOF", "TIMER")) or event.alt:
            return {"PASS_THROUGH"}
        key = event.type if event.value == "PRESS" else ""
        if key in ("ESC", "RET", "RIGHTMOUSE"):
            self.cancel(context)
            return {"FINISHED" if self._placed else "CANCELLED"}
        if key == "LEFTMOUSE" and (hit := _under_pointer(context, event)):
            self._placed.append((hit[0].name, add_landmark(character_of(hit[0]), *hit)))
        elif key == "BACK_SPACE" and self._placed:
            name, number = self._placed.pop()
            remove_landmarks(scene_object(name), number)
        context.area.tag_redraw()
        return {"RUNNING_MODAL"}

    def cancel(self, context: Any) -> None:
        context.workspace.status_text_set(None)
        context.window.cursor_modal_restore()


def _under_pointer(context: Any, event: Any) -> tuple[Any, Vector] | None:
    """The button is in the sidebar, so the context's region is not the view."""
    region = next(each for each in context.area.regions if each.type == "WINDOW")
    view = region, context.space_data.region_3d, (event.mouse_x - region.x, event.mouse_y - region.y)
    ray = view3d_utils.region_2d_to_origin_3d(*view), view3d_utils.region_2d_to_vector_3d(*view)
    _, place, _, _, obj, _ = context.scene.ray_cast(context.evaluated_depsgraph_get(), *ray)
    return (obj, place) if obj and obj.type == "MESH" and obj.name in context.scene.objects else None


def draw_landmarks() -> None:
    context: Any = bpy.context
    if not (context.scene.dilo.show_landmarks and context.space_data.overlay.show_overlays):
        return
    scale = context.preferences.system.ui_scale
    blf.size(0, TEXT_SIZE * scale)
    blf.color(0, *COLOUR)
    for obj in context.visible_objects:
        for mark in stored_landmarks(obj):
            shown = evaluated(obj)
            vertices = shown.data.vertices
            place = vertices[mark["vertex"]].co if mark["vertex"] < len(vertices) else Vector(mark["place"])
            world = shown.matrix_world @ place
            if spot := view3d_utils.location_3d_to_region_2d(context.region, context.region_data, world):
                blf.position(0, spot.x + scale * DOT_OFFSET[0], spot.y + scale * DOT_OFFSET[1], 0)
                blf.draw(0, f"● {mark['number']}")
