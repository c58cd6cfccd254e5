"""The N-panel and its operators."""

import bpy

from ..client.backend import connector
from ..scene.read.isolation import remove_isolated_scene
from . import landmarks, lists, operator, panel, rigging, settings, tool_panels, tools
from .status import status

# Each module's classes that carry the add-on's prefix, in the order in which they stand there.
CLASSES = [
    each
    for module in (settings, operator, tools, landmarks, lists, panel, rigging, tool_panels)
    for name, each in vars(module).items()
    if name.startswith(("DILO_", "Dilo")) and each.__module__ == module.__name__
]
_drawing: list[object] = []


@bpy.app.handlers.persistent
def _before_saving(*_: object) -> None:
    remove_isolated_scene()  # A running transfer builds it again.


def register() -> None:
    bpy.app.handlers.save_pre.append(_before_saving)
    for each in CLASSES:
        bpy.utils.register_class(each)
    bpy.types.Scene.dilo = bpy.props.PointerProperty(type=settings.DiloSettings)  # type: ignore[attr-defined]
    _drawing.append(bpy.types.SpaceView3D.draw_handler_add(landmarks.draw_landmarks, (), "WINDOW", "POST_PIXEL"))


def unregister() -> None:
    bpy.app.handlers.save_pre.remove(_before_saving)
    bpy.types.SpaceView3D.draw_handler_remove(_drawing.pop(), "WINDOW")
    status.reset()
    connector.stop()
    del bpy.types.Scene.dilo  # type: ignore[attr-defined]
    for each in reversed(CLASSES):
        bpy.utils.unregister_class(each)
