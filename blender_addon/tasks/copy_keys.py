"""Transfer a set of shape keys onto one or many targets, from start to finish."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace

import numpy as np

from ..client.client import Client
from ..scene.objects import mesh_object
from ..scene.read.key_source import KeySource, key_names
from ..scene.read.shape import Shape, Survey
from ..scene.read.target import read_key_target
from ..scene.request import KeysRequest, check_distinct
from ..scene.write.keys import NewKeys, basis_name, write_keys
from ..shared.clash import placed, summary
from ..shared.errors import TransferError
from ..shared.wire import FACE_MODEL, Message
from .job import Job, Progress, Steps, ask, connected


class Expressions:
    """The face model's own head and expressions, with the interface of a `KeySource`."""

    def __init__(self, head: Message) -> None:
        self.names: list[str] = head["names"]
        self.survey = Survey("the face model", head["rest"][None], Shape(head["rest"], head["faces"], None, {}))
        self._shapes = dict(zip(self.names, head["vertices"], strict=True))

    def read(self, names: list[str]) -> Generator[None, None, np.ndarray]:
        yield
        return np.stack([self._shapes[name] for name in names])


def copy_keys(request: KeysRequest) -> Steps[None]:
    """All targets change in the last step, which yields a summary, or none does. Closing the generator cancels."""
    check_distinct([request.source] if request.source else [], set(request.targets))
    own = KeySource(request.source, request.tuning.source_mask) if request.source else None
    results, summaries = [], []
    with closing((yield from connected())) as client:
        source = own or Expressions((yield from ask(client, "expressions", "Fetching the expressions")))
        names = _chosen(source, request.keys)
        for target in dict.fromkeys(request.targets):
            obj = mesh_object(target)
            places, report = placed(names, key_names(obj), request.clash, basis_name(obj)), ""
            if places:
                new, report = yield from _onto(client, source, target, places, request)
                results.append(new)
            summaries.append(summary(len(places), len(names) - len(places), f"'{target}'", report))
    if own:
        own.check_unchanged()
    write_keys(request.source, results)
    yield Progress("; ".join(summaries), 1.0)


def _chosen(source: KeySource | Expressions, wanted: tuple[str, ...] | None) -> list[str]:
    if missing := [name for name in wanted or () if name not in source.names]:
        raise TransferError(f"There is no shape key '{missing[0]}' on {source.survey.name}")
    if wanted == ():
        raise TransferError("No shape keys are chosen")
    return [name for name in source.names if wanted is None or name in wanted]


def _onto(
    client: Client, source: KeySource | Expressions, name: str, places: dict[str, str], request: KeysRequest
) -> Steps[tuple[NewKeys, str]]:
    target, names = read_key_target(name, request.tuning.target_mask, places.values()), list(places)
    (part,), offsets = target.body, list[np.ndarray]()
    tuning = request.tuning if request.source else replace(request.tuning, model=FACE_MODEL)
    with closing(Job(client, source.survey, target, tuning, keys=True)) as job:
        bound = yield from job.move(
            len(names),
            f"'{name}': key",
            lambda chunk: source.read(names[chunk]),
            lambda _chunk, reply: offsets.extend(part.within(reply["deformed"] - target.shape.vertices)),
        )
    return NewKeys(part, places, offsets), bound["summary"]
