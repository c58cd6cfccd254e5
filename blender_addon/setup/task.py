"""The set-up or start that is under way. A timer drives it, since loading a file would end a modal operator."""

from dataclasses import dataclass
from typing import Any

import bpy

from ..shared.errors import TransferError
from ..tasks.job import Progress, Steps

TICK_SECONDS = 0.1


@dataclass
class Task:
    steps: Steps[None] | None = None
    progress: Progress | None = None
    error: str = ""
    may_start_early: bool = True

    def begin(self, steps: Steps[None]) -> None:
        self.cancel()
        self.steps, self.progress = steps, None

    def advance(self) -> bool:
        """Take one step, and return whether more are to come."""
        try:
            if self.steps:
                self.progress = next(self.steps)
        except StopIteration:
            self.steps = None
        except (TransferError, OSError) as problem:
            self.steps, self.error = None, str(problem)
        return self.steps is not None

    def go_on_in_background(self) -> None:
        bpy.app.timers.register(_tick, persistent=True)

    def cancel(self) -> None:
        if bpy.app.timers.is_registered(_tick):
            bpy.app.timers.unregister(_tick)
        if self.steps:
            self.steps.close()
        self.steps, self.error = None, ""


def _tick() -> float | None:
    context: Any = bpy.context
    for window in context.window_manager.windows:
        for area in window.screen.areas:
            if area.type in ("VIEW_3D", "PREFERENCES"):
                area.tag_redraw()
    return TICK_SECONDS if task.advance() else None


task = Task()
