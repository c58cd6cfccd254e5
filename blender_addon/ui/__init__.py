"""The N-panel and its operator."""

import bpy

from ..link.backend import connector
from .operator import DILO_OT_cancel, DILO_OT_transfer
from .panel import DILO_PT_transfer
from .settings import DiloSettings
from .status import status

CLASSES = (DiloSettings, DILO_OT_transfer, DILO_OT_cancel, DILO_PT_transfer)


def register() -> None:
    for each in CLASSES:
        bpy.utils.register_class(each)
    bpy.types.Scene.dilo = bpy.props.PointerProperty(type=DiloSettings)  # type: ignore[attr-defined]


def unregister() -> None:
    status.reset()
    connector.stop()
    del bpy.types.Scene.dilo  # type: ignore[attr-defined]
    for each in reversed(CLASSES):
        bpy.utils.unregister_class(each)
