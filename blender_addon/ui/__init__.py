"""The N-panel and its operators."""

import bpy

from ..link.backend import connector
from . import lists, operator, panel, settings
from .status import status

# Each module's classes that carry the add-on's prefix, in the order in which they stand there.
CLASSES = [
    each
    for module in (settings, operator, lists, panel)
    for name, each in vars(module).items()
    if name.startswith(("DILO_", "Dilo")) and each.__module__ == module.__name__
]


def register() -> None:
    for each in CLASSES:
        bpy.utils.register_class(each)
    bpy.types.Scene.dilo = bpy.props.PointerProperty(type=settings.DiloSettings)  # type: ignore[attr-defined]


def unregister() -> None:
    status.reset()
    connector.stop()
    del bpy.types.Scene.dilo  # type: ignore[attr-defined]
    for each in reversed(CLASSES):
        bpy.utils.unregister_class(each)
