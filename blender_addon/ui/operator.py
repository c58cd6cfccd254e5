"""The operators that run a transfer: modal from the button, blocking from a script."""

import time
import traceback
from typing import Any

import bpy

from ..scene.ownership.remove import remove_animation
from ..shared.errors import TransferError
from ..tasks.bake import bake
from ..tasks.copy_keys import copy_keys
from ..tasks.job import Progress, Steps
from .choice import chosen_keys, chosen_request
from .selection import baked_targets
from .settings import EXPRESSIONS, KEYS
from .status import redraw_sidebars, status

TICK_SECONDS = 0.01
# Work per tick, after which Blender redraws and takes input.
WORK_SECONDS = 0.02
# Other modes keep a mesh, and its undo steps, to themselves.
SETTLED_MODES = ("OBJECT", "POSE")


class Stepping(bpy.types.Operator):
    """The base of the operators below, which is not registered itself."""

    # Without REGISTER there is no redo panel, which would run the whole transfer again, blocking.
    bl_options = {"UNDO"}  # noqa: RUF012

    def steps(self, context: Any) -> Steps[None]:
        raise NotImplementedError

    @classmethod
    def poll(cls, context: Any) -> bool:
        cls.poll_message_set("Another transfer is running")
        return not status.running

    def execute(self, context: Any) -> set[Any]:
        self._start()
        return self._advance(float("inf"))

    def invoke(self, context: Any, event: Any) -> set[Any]:
        self._start()
        self._timer = context.window_manager.event_timer_add(TICK_SECONDS, window=context.window)
        context.window_manager.modal_handler_add(self)
        return {"RUNNING_MODAL"}

    def modal(self, context: Any, event: Any) -> set[Any]:
        if event.type == "ESC":
            status.reset()
        elif event.type != "TIMER":
            return {"PASS_THROUGH"}
        shown = status.progress
        # The first step leaves any other mode itself.
        if status.running and shown and context.mode not in SETTLED_MODES:
            status.progress, outcome = Progress("Waiting for Object Mode"), {"PASS_THROUGH"}
        else:
            outcome = self._advance(WORK_SECONDS)
        if outcome != {"PASS_THROUGH"}:
            context.window_manager.event_timer_remove(self._timer)
        if outcome != {"PASS_THROUGH"} or status.progress != shown:
            redraw_sidebars(context)
        return outcome

    def cancel(self, context: Any) -> None:
        """Blender ends the operator itself, as on loading another file."""
        status.reset()
        context.window_manager.event_timer_remove(self._timer)

    def _start(self) -> None:
        def steps() -> Any:
            if bpy.context.mode not in SETTLED_MODES:
                bpy.ops.object.mode_set(mode="OBJECT")
            yield from self.steps(bpy.context)

        status.reset()
        self._steps: Any = steps()
        status.running = self._steps

    def _advance(self, seconds: float) -> set[Any]:
        steps = status.running
        if not steps or steps is not self._steps:
            return {"CANCELLED"}
        deadline = time.monotonic() + seconds
        try:
            for status.progress in steps:
                # The last step has changed the scene: nothing may come between it and its undo step.
                if status.progress.share < 1 and time.monotonic() > deadline:
                    return {"PASS_THROUGH"}
        except (TransferError, OSError) as problem:
            status.reset(str(problem))
        except MemoryError:
            status.reset("Blender ran out of memory; transfer fewer frames at a time")
        except Exception as problem:
            traceback.print_exc()
            status.reset(f"Unexpected error, with details in the console: {problem!r}")
        if status.error:
            self.report({"ERROR"}, status.error)
            return {"CANCELLED"}
        status.running = None
        return {"FINISHED"}


class DILO_OT_transfer(Stepping):
    """Make the target move as the source does"""

    bl_idname = "dilo.transfer"
    bl_label = "Transfer Deformation"

    def steps(self, context: Any) -> Steps[None]:
        return bake(chosen_request(context))


class DILO_OT_remove(Stepping):
    """Take the transferred animation off the targets, and give them back their own"""

    bl_idname = "dilo.remove"
    bl_label = "Remove Animation"

    def steps(self, context: Any) -> Steps[None]:
        if not (objects := baked_targets(context)):
            raise TransferError("Select a mesh that has a transferred animation")
        yield Progress(f"Removed the animation{remove_animation(objects).summary}", 1.0)


class DILO_OT_copy_keys(Stepping):
    """Give the targets the source's shape keys, with their ranges, drivers and animation"""

    bl_idname = "dilo.copy_keys"
    bl_label = "Transfer Shape Keys"

    def steps(self, context: Any) -> Steps[None]:
        return copy_keys(chosen_keys(context, KEYS))


class DILO_OT_add_expressions(Stepping):
    """Give the selected heads the 52 ARKit shape keys"""

    bl_idname = "dilo.add_expressions"
    bl_label = "Add Expressions"

    def steps(self, context: Any) -> Steps[None]:
        return copy_keys(chosen_keys(context, EXPRESSIONS))


class DILO_OT_cancel(bpy.types.Operator):
    """Stop the transfer and leave the scene as it was (Esc)"""

    bl_idname = "dilo.cancel"
    bl_label = "Cancel"

    def execute(self, context: Any) -> set[Any]:
        status.reset()
        return {"FINISHED"}
