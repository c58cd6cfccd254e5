"""Talking to the backend in short steps. The panel takes them on a timer, the batch script in a loop."""

from collections import deque
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from ..client.backend import connector
from ..client.client import Client
from ..scene.read.shape import Survey
from ..scene.read.target import Target
from ..scene.request import Tuning
from ..shared.schedule import View, chunks
from ..shared.wire import Message

# Blender reads the next chunk while the backend works on the last.
CHUNKS_IN_FLIGHT = 2
USUAL = Tuning()

Value = TypeVar("Value")


@dataclass(frozen=True)
class Progress:
    """A status line, and the `share` of the work that is done. At 1 the scene has changed, and `text` is a summary."""

    text: str
    share: float = 0.0


Steps = Generator[Progress, None, Value]


def connected() -> Steps[Client]:
    return (yield from showing(connector.connect(), Progress("Starting the backend")))


def ask(client: Client, op: str, text: str, **fields: Any) -> Steps[Message]:
    return (yield from showing(client.wait(client.send(op, **fields)), Progress(text)))


def mesh_fields(mesh: Survey | Target, side: str, tuning: Tuning = USUAL) -> Message:
    """Return a request's fields for the mesh on one `side`, "source" or "target"."""
    shape, is_survey = mesh.shape, isinstance(mesh, Survey)
    fields: Message = {"name": mesh.name if is_survey else f"'{mesh.name}'", "faces": shape.faces, "mask": shape.mask}
    fields |= {key: axis for key in ("facing", "up") if (axis := getattr(tuning, f"{side}_{key}"))}
    if shape.joints:
        fields |= {"joint_names": list(shape.joints), "joints": np.array(list(shape.joints.values()))}
    if rig := shape.rig:
        fields |= {"skin_names": list(rig.names), "skin_parents": rig.parents, "skin_joints": rig.joints}
        fields |= {"skin_bones": rig.skin.bones, "skin_weights": rig.skin.weights}
    vertices = mesh.vertices if isinstance(mesh, Survey) else shape.vertices
    return {side: vertices} | {f"{side}_{key}": value for key, value in fields.items()}


def match_fields(survey: Survey, target: Target, tuning: Tuning) -> Message:
    fields = {key: getattr(tuning, key) for key in ("model", "strength", "softness", "contacts")}
    paired = sorted(survey.shape.landmarks.keys() & target.shape.landmarks.keys())
    for side, mesh in (("source", survey), ("target", target)):
        landmarks = np.array([mesh.shape.landmarks[number] for number in paired], int)
        fields |= mesh_fields(mesh, side, tuning) | {f"{side}_landmarks": landmarks}
    return fields | {"rest": survey.shape.vertices if survey.at_rest else None}


class Job:
    """A source bound to a target on the backend, until it is closed."""

    def __init__(self, client: Client, survey: Survey, target: Target, tuning: Tuning, keys: bool) -> None:
        # A source's bones weigh nothing beside vertices.
        self.vertex_counts = 1 if survey.skin else survey.vertices.shape[1], len(target.shape.vertices)
        self.client = client
        skin = {"bones": survey.skin.bones, "weights": survey.skin.weights} if survey.skin else {}
        self.number = client.send("bind", keys=keys, **skin, **match_fields(survey, target, tuning))

    def close(self) -> None:
        self.client.send("cancel", job=self.number)

    def move(
        self,
        count: int,
        noun: str,
        read: Callable[[slice], Generator[None, None, np.ndarray]],
        receive: Callable[[slice, Message], None],
        **view: Any,
    ) -> Steps[Message]:
        """Stream `count` frames through the backend in chunks, and return its reply to the binding.

        `read` gives a chunk's source vertices (T, V, 3) or its rig's matrices (T, J, 3, 4), and `receive` gets the
        chunk with the backend's reply in this `view`. The first are read while the backend still registers the meshes.
        """
        waiting = deque(chunks(count, *self.vertex_counts, _size_of(view)))
        sent: deque[tuple[slice, int]] = deque()

        def send_more(progress: Progress) -> Steps[None]:
            while waiting and len(sent) < CHUNKS_IN_FLIGHT:
                frames = yield from showing(read(chunk := waiting.popleft()), progress)
                fields = view | {"vertices" if frames.ndim == 3 else "matrices": frames}
                sent.append((chunk, self.client.send("frames", job=self.number, **fields)))

        yield from send_more(fitting := Progress("Fitting the meshes"))
        bound = yield from showing(self.client.wait(self.number), fitting)
        while sent:
            chunk, number = sent.popleft()
            yield (progress := Progress(f"{noun} {chunk.start} of {count}", chunk.start / count))
            receive(chunk, (yield from showing(self.client.wait(number), progress)))
            yield from send_more(progress)
        return bound


def _size_of(view: Message) -> View:
    if not view or view.get("correctives"):
        return View.VERTICES
    return View.PARTS if view["view"] == "parts" else View.BONES


def showing(steps: Generator[Any, None, Value], progress: Progress) -> Steps[Value]:
    """Run `steps`, showing `progress` or the last text that they gave."""
    with closing(steps):
        while True:
            try:
                text = next(steps)
            except StopIteration as end:
                return end.value
            connector.check()
            progress = Progress(text, progress.share) if text else progress
            yield progress
