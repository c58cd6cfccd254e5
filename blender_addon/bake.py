"""One transfer from start to finish, as short steps. The panel takes them on a timer, the batch script in a loop."""

import time
from collections import deque
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from mathutils import Matrix

from .errors import TransferError
from .link.backend import connector
from .link.client import Client
from .link.schedule import chunks, survey_frames
from .scene.objects import keeping_frame, mesh_object
from .scene.source import read_survey, read_vertices
from .scene.target import Pose, local_pose, parent_space, read_target
from .scene.write import write_animation

# The longest that one step reads frames before the interface gets its turn.
READ_SECONDS = 0.04
# Blender reads the next chunk while the backend works on the last.
CHUNKS_IN_FLIGHT = 2

Value = TypeVar("Value")


@dataclass(frozen=True)
class Request:
    """Two objects by name, the frames to transfer, and the backend's model or route."""

    source: str
    target: str
    frames: range
    model: str = "auto"


@dataclass(frozen=True)
class Progress:
    text: str
    share: float = 0.0


def bake(request: Request) -> Generator[Progress, None, None]:
    """The scene changes in the last step only, which yields a summary. Closing the generator cancels."""
    if request.source == request.target:
        raise TransferError(f"'{request.source}' is both source and target; choose two meshes")
    if not request.frames:
        raise TransferError("The frame range ends before it starts")
    target = read_target(request.target)
    survey = read_survey(request.source, [request.frames[index] for index in survey_frames(len(request.frames))])
    client: Client = yield from _showing(connector.connect(), Progress("Starting the backend"))
    with closing(client):
        yield from _showing(client.wait(client.send("hello")), Progress("Greeting the backend"))
        job = client.send(
            "bind",
            model=request.model,
            source_name=f"'{request.source}'",
            source=survey.vertices,
            source_faces=survey.faces,
            rest=survey.rest,
            target_name=f"'{request.target}'",
            target=target.vertices,
            target_faces=target.faces,
        )
        try:
            bound = yield from _showing(client.wait(job), Progress("Fitting the meshes"))
            count = survey.vertices.shape[1]
            waiting = deque(request.frames[chunk] for chunk in chunks(len(request.frames), count + len(target.local)))
            sent: deque[tuple[int, range, list[Matrix]]] = deque()
            poses: list[Pose] = []
            while waiting or sent:
                progress = Progress(f"Frame {len(poses)} of {len(request.frames)}", len(poses) / len(request.frames))
                if waiting and len(sent) < CHUNKS_IN_FLIGHT:
                    frames = waiting.popleft()
                    vertices, parents = yield from _showing(_read(request, frames, count), progress)
                    sent.append((client.send("frames", job=job, vertices=vertices), frames, parents))
                else:
                    number, frames, parents = sent.popleft()
                    reply = yield from _showing(client.wait(number), progress)
                    for each in zip(frames, parents, reply["deformed"], reply["root"], strict=True):
                        poses.append(local_pose(target, *each))
        finally:
            client.send("cancel", job=job)
    write_animation(target, poses)
    yield Progress(f"{len(poses)} frames onto '{request.target}' ({bound['summary']})", 1.0)


def _read(request: Request, frames: range, count: int) -> Generator[None, None, tuple[np.ndarray, list[Matrix]]]:
    """The source's vertices, and the space of the target's parent, on each frame."""
    vertices: list[np.ndarray] = []
    parents = []
    while len(vertices) < len(frames):
        source, target = mesh_object(request.source), mesh_object(request.target)
        deadline = time.monotonic() + READ_SECONDS
        with keeping_frame() as scene:
            for frame in frames[len(vertices) :]:
                scene.frame_set(frame)
                vertices.append(read_vertices(source, count))
                parents.append(parent_space(target))
                if time.monotonic() > deadline:
                    break
        yield
    return np.stack(vertices), parents


def _showing(steps: Generator[str | None, None, Value], progress: Progress) -> Generator[Progress, None, Value]:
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
