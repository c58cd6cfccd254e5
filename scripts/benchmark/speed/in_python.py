"""The methods that are called from Python. Reading their files and loading the models are not timed."""

from collections.abc import Callable
from functools import cache

from dilo_backend.cache import Cache
from dilo_backend.data.files import read_clip, read_mesh
from dilo_backend.data.mesh import Clip
from dilo_backend.transfer.pipeline import Options, transfer
from dilo_backend.transfer.route import routes_for
from scripts.benchmark.speed.subject import FIRST, Readings, Subject, seconds
from scripts.benchmark.speed.sumner import Sumner


def python(subject: Subject) -> Readings:
    routes, cache, target = routes_for("auto"), Cache(), read_mesh(subject.target)

    def move(clip: Clip) -> None:
        result = transfer(clip, target, routes, Options(contacts=subject.case.contacts), cache)
        if subject.case.armature:
            result.armature.poses(result)

    return _runs("python", subject, move)


def sumner(subject: Subject) -> Readings:
    source, target = read_clip(subject.clip(FIRST)).poses()[0], read_mesh(subject.target)
    factorised = cache(lambda: Sumner(source, target))
    return _runs("sumner", subject, lambda clip: factorised()(clip.vertices))


def _runs(name: str, subject: Subject, move: Callable[[Clip], object]) -> Readings:
    for run in subject.runs:
        yield name, run, seconds(move, read_clip(subject.clip(run)))
