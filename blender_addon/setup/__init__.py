"""Setting the backend up: the preferences, the private environment and the Backend panel."""

from typing import Any

import bpy

from ..client.backend import connector
from ..ui.panel import DILO_PT_transfer
from . import preferences
from .operators import DILO_OT_set_up_backend, DILO_OT_start_backend, DILO_OT_stop_backend
from .panel import DILO_PT_backend, DiloPreferences, draw_first_step
from .task import task

MAIN_PANEL: Any = DILO_PT_transfer
CLASSES = (
    DiloPreferences,
    DILO_OT_set_up_backend,
    DILO_OT_start_backend,
    DILO_OT_stop_backend,
    DILO_PT_backend,
)


def register() -> None:
    for each in CLASSES:
        bpy.utils.register_class(each)
    MAIN_PANEL.prepend(draw_first_step)
    connector.preferences, connector.check_online = preferences.settings, preferences.check_online


def unregister() -> None:
    task.cancel()
    MAIN_PANEL.remove(draw_first_step)
    for each in reversed(CLASSES):
        bpy.utils.unregister_class(each)
