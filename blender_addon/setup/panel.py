"""The backend's state, and its set-up, in the sidebar and in the preferences."""

from typing import Any

import bpy
from bpy.props import EnumProperty, StringProperty

from ..client.backend import connector
from ..shared.errors import TransferError
from ..ui.panel import SubPanel, show_message
from .operators import start_early
from .preferences import ADDON, OFFLINE, check_can_set_up, environment, online, preferences
from .system import CPU, CUDA, devices
from .task import task

DEVICES = [
    (CPU, "CPU", "Works everywhere, and takes about 1 GB"),
    (CUDA, "CUDA", "For an NVIDIA graphics card, and takes about 6 GB"),
]


class DiloPreferences(bpy.types.AddonPreferences):
    bl_idname = ADDON
    __annotations__ = {
        "device": EnumProperty(name="Device", description="The build of PyTorch to set up", items=DEVICES),
        "torch_index": StringProperty(
            name="PyTorch Index", description="A package index to get PyTorch from. If empty, the usual one"
        ),
        "models": StringProperty(
            name="Models", description="A folder of models from 'dilo train', to offer too", subtype="DIR_PATH"
        ),
        "address": StringProperty(
            name="Remote Backend",
            description="A running 'dilo serve', such as tcp://render-box:47615. If empty, Blender starts its own",
        ),
        "key": StringProperty(name="Key File", description="Your key for it, from 'dilo keygen'", subtype="FILE_PATH"),
    }

    def draw(self, context: Any) -> None:
        layout: Any = self.layout
        layout.use_property_split = True
        layout.label(text=f"Backend: {state()}")
        if (own := environment()) and not own.linked:
            _set_up(layout, context)
            layout.prop(self, "torch_index")
        _running(layout, context)
        for name in ("models", "address", "key"):
            layout.prop(self, name)


class DILO_PT_backend(SubPanel):
    bl_label = "Backend"

    def draw_header_preset(self, context: Any) -> None:
        """The state shows while the panel is closed too."""
        layout: Any = self.layout
        layout.label(text=f"{state()}  ")

    def draw(self, context: Any) -> None:
        layout: Any = self.layout
        if _has_backend():
            _running(layout, context)
        if preferences():
            layout.operator("preferences.addon_show", text="Preferences", icon="PREFERENCES").module = ADDON


def state() -> str:
    if not _has_backend():
        return "Setting up" if task.steps else "Not set up"
    if connector.own and not connector.own.running:
        return "Ended"
    if connector.greeting:
        return f"{'Running' if connector.own else 'Remote'}, {str(connector.greeting.get('device')).upper()}"
    return "Started" if connector.own else "On demand"


def draw_first_step(panel: Any, context: Any) -> None:
    """Draw the set-up above everything else in the sidebar, for as long as there is no backend. Else start that."""
    if _has_backend():
        if not bpy.app.background:  # No timer would fire.
            start_early()
    else:
        box = panel.layout.box()
        box.label(text="First, set up the backend", icon="INFO")
        _set_up(box, context)
        _progress(box, context)


def _has_backend() -> bool:
    settings = connector.settings
    return bool(settings.address or connector.greeting or settings.command())


def _set_up(layout: Any, context: Any) -> None:
    try:
        check_can_set_up()
    except TransferError as problem:
        show_message(layout, context, str(problem), "INFO")
        return
    if not online():
        show_message(layout, context, f"Setting up {OFFLINE}", "INTERNET_OFFLINE")
        layout.operator("screen.userpref_show", text="Open Preferences").section = "SYSTEM"
    elif not task.steps:
        if CUDA in devices():
            layout.row().prop(preferences(), "device", expand=True)
        button = layout.row()
        button.scale_y = 1.5
        button.operator("dilo.set_up_backend", icon="IMPORT")


def _running(layout: Any, context: Any) -> None:
    if connector.greeting:
        layout.label(text=connector.greeting["address"], icon="LINKED", translate=False)
        if warning := connector.greeting.get("warning"):
            show_message(layout, context, warning, "ERROR")
    if connector.own and connector.own.running and not task.steps:
        layout.operator("dilo.stop_backend", icon="CANCEL")
    elif _has_backend() and not task.steps:
        layout.operator("dilo.start_backend", text="Connect" if connector.settings.address else "Start", icon="PLAY")
    _progress(layout, context)


def _progress(layout: Any, context: Any) -> None:
    if task.steps and task.progress:
        text, _, detail = task.progress.text.partition("\n")
        if task.progress.share:
            layout.progress(factor=task.progress.share, text=text)
            text = detail
        layout.label(text=text, icon="SORTTIME", translate=False)
        layout.operator("dilo.stop_backend", text="Cancel", icon="CANCEL")
    elif task.error:
        show_message(layout, context, task.error, "ERROR")
    if (own := environment()) and own.log.exists():
        layout.operator("wm.path_open", text="Set-up Log", icon="TEXT").filepath = str(own.log)
