"""What the panel shows of the current or last transfer. It is kept out of the scene, and so out of undo."""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Any

from ..tasks.job import Progress


@dataclass
class Status:
    running: Generator[Progress, None, None] | None = None
    progress: Progress | None = None
    error: str = ""

    def reset(self, error: str = "") -> None:
        """Cancel any running transfer."""
        if self.running:
            self.running.close()
        self.running, self.progress, self.error = None, None, error


status = Status()


def redraw_sidebars(context: Any) -> None:
    for window in context.window_manager.windows:
        for area in window.screen.areas:
            for region in area.regions if area.type == "VIEW_3D" else ():
                if region.type == "UI":
                    region.tag_redraw()
