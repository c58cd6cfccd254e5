"""Transfer an animation, from start to finish."""

import time
from collections.abc import Generator
from contextlib import closing

import numpy as np
from mathutils import Matrix

from .errors import TransferError
from .job import Job, Progress, Steps, ask, connected
from .link.schedule import READ_SECONDS, survey_frames
from .request import Request
from .scene.objects import keeping_frame, mesh_object
from .scene.source import read_survey, read_vertices
from .scene.target import Pose, local_pose, parent_space, read_target
from .scene.write import write_animation


def bake(request: Request) -> Steps[None]:
    """The scene changes in the last step only, which yields a summary. Closing the generator cancels."""
    frames, tuning = request.frames, request.tuning
    if request.source == request.target:
        raise TransferError(f"'{request.source}' is both source and target; choose two meshes")
    if not frames:
        raise TransferError("The frame range ends before it starts")
    target = read_target(request.target, tuning.target_mask)
    survey = read_survey(request.source, [frames[index] for index in survey_frames(len(frames))], tuning.source_mask)
    parents: list[Matrix] = []
    poses: list[Pose] = []

    def read(chunk: slice) -> Generator[None, None, np.ndarray]:
        return _read(request, frames[chunk], survey.vertices.shape[1], parents)

    def take(index: int, deformed: np.ndarray, root: np.ndarray) -> None:
        # A face or a masked part adds to whatever moves the target. A whole pose takes its place.
        parent = parents[index] if bound["whole"] else target.parent
        poses.append(local_pose(target, frames[index], parent, deformed, root))

    with closing((yield from connected())) as client:
        yield from ask(client, "hello", "Greeting the backend")
        with closing(Job(client, survey, target, tuning, keys=False)) as job:
            bound = yield from job.bound()
            yield from job.move(len(frames), "Frame", read, take)
    write_animation(target, poses, bound["whole"])
    yield Progress(f"{len(poses)} frames onto '{request.target}' ({bound['summary']})", 1.0)


def _read(request: Request, frames: range, count: int, parents: list[Matrix]) -> Generator[None, None, np.ndarray]:
    """The source's vertices on each frame. The space of the target's parent is added to `parents`."""
    vertices: list[np.ndarray] = []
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
    return np.stack(vertices)
