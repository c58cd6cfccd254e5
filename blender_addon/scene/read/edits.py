"""Notice that the user has worked in the scene between two steps of a task."""

from collections.abc import Generator
from contextlib import closing
from typing import Any, TypeVar

import bpy

Step = TypeVar("Step")


class EditWatch:
    """`disturbed` becomes true once anything has happened that could have changed a source."""

    def __init__(self) -> None:
        self.disturbed = False

    def watching(self, steps: Generator[Step, None, None]) -> Generator[Step, None, None]:
        """Run `steps`, and listen to Blender while each is yielded."""
        with closing(steps):
            for step in steps:
                bpy.context.evaluated_depsgraph_get()  # Flushes the task's own changes.
                listeners = self._listeners()
                for handlers, listener in listeners:
                    handlers.append(listener)
                try:
                    yield step
                    bpy.context.evaluated_depsgraph_get()
                finally:
                    for handlers, listener in listeners:
                        if listener in handlers:  # Loading a file clears them.
                            handlers.remove(listener)

    def _listeners(self) -> list[tuple[Any, Any]]:
        def on_update(_scene: Any, graph: Any) -> None:
            # Selecting updates the scene alone.
            self.disturbed |= not all(isinstance(each.id, bpy.types.Scene) for each in graph.updates)

        def on_jump(*_: Any) -> None:
            """A frame change or an undo evaluates pending edits without reporting them."""
            self.disturbed = True

        handlers = bpy.app.handlers
        jumps = handlers.frame_change_post, handlers.undo_post, handlers.redo_post
        return [(handlers.depsgraph_update_post, on_update), *((each, on_jump) for each in jumps)]
