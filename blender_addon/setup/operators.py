"""The Backend panel's buttons. The long ones run in the background from a button, and block from a script."""

from typing import Any

import bpy

from ..client.backend import connector
from ..shared.errors import TransferError
from ..tasks.job import Steps, connected
from ..ui.status import status
from .preferences import OFFLINE, check_can_set_up, environment, online, preferences
from .task import task


class Tasking(bpy.types.Operator):
    """The base of the long operators, which is not registered itself."""

    def steps(self) -> Steps[None]:
        raise NotImplementedError

    @classmethod
    def poll(cls, context: Any) -> bool:
        cls.poll_message_set("The backend is busy")
        return not (task.steps or status.running)

    def execute(self, context: Any) -> set[Any]:
        task.begin(self.steps())
        while task.advance():
            pass
        if task.error:
            self.report({"ERROR"}, task.error)
        return {"CANCELLED" if task.error else "FINISHED"}

    def invoke(self, context: Any, event: Any) -> set[Any]:
        task.begin(self.steps())
        task.go_on_in_background()
        return {"FINISHED"}


class DILO_OT_set_up_backend(Tasking):
    """Download PyTorch and install the backend, in a folder of the add-on's own. Blender stays usable"""

    bl_idname = "dilo.set_up_backend"
    bl_label = "Set up backend"

    def steps(self) -> Steps[None]:
        return _set_up()


class DILO_OT_start_backend(Tasking):
    """Start or reach the backend now, and see its device. A transfer does this by itself"""

    bl_idname = "dilo.start_backend"
    bl_label = "Start"

    def steps(self) -> Steps[None]:
        return _start()


class DILO_OT_stop_backend(bpy.types.Operator):
    """End the backend, or its set-up, and free its memory"""

    bl_idname = "dilo.stop_backend"
    bl_label = "Stop"

    @classmethod
    def poll(cls, context: Any) -> bool:
        cls.poll_message_set("A transfer is running")
        return not status.running

    def execute(self, context: Any) -> set[Any]:
        task.cancel()
        connector.stop()
        task.may_start_early = False
        return {"FINISHED"}


def start_early() -> None:
    """Start a backend in the background, so that the first transfer need not wait for it.

    That is done once, and so never against Stop. A remote backend is left alone until it is needed.
    """
    settings = connector.settings
    if task.may_start_early and not (task.steps or status.running or settings.address) and settings.command():
        task.begin(_start())
        task.go_on_in_background()
        task.may_start_early = False


def _set_up() -> Steps[None]:
    check_can_set_up()
    if not online():
        raise TransferError(f"Setting up {OFFLINE}")
    connector.stop()  # Windows cannot remove the files of an environment that is in use.
    own, chosen = environment(), preferences()
    assert own
    yield from own.set_up(chosen.device, chosen.torch_index.strip())
    status.error = ""  # A transfer may have said that there is no backend.


def _start() -> Steps[None]:
    (yield from connected()).close()
