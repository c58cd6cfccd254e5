"""The N-panel and its operator."""

import bpy

from ..link.backend import connector
from .key_list import DILO_OT_choose_keys, DILO_UL_keys
from .operator import DILO_OT_add_expressions, DILO_OT_cancel, DILO_OT_copy_keys, DILO_OT_transfer
from .panel import DILO_PT_options, DILO_PT_transfer
from .settings import DiloKeyName, DiloSettings
from .status import status

CLASSES = (
    DiloKeyName, DiloSettings, DILO_OT_transfer, DILO_OT_copy_keys, DILO_OT_add_expressions, DILO_OT_cancel,
    DILO_OT_choose_keys, DILO_UL_keys, DILO_PT_transfer, DILO_PT_options,
)  # fmt: skip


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
