"""Transfer a set of shape keys onto one or many targets, from start to finish."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace

import numpy as np

from ..client.client import Client
from ..scene.objects import mesh_object
from ..scene.read.key_source import KeySource, shared_key_names
from ..scene.read.shape import Shape, Survey
from ..scene.read.target import Part, Target, read_key_target
from ..scene.request import Character, KeysRequest, check_distinct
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
        self._landmarks = dict(enumerate(head["landmarks"].tolist(), 1))

    def survey_for(self, target: Target) -> Survey:
        """Return the survey with the face's landmarks if the target has just those. Any others are a body's."""
        marks = self._landmarks if self._landmarks.keys() == target.shape.landmarks.keys() else {}
        return replace(self.survey, shape=replace(self.survey.shape, landmarks=marks))

    def read(self, names: list[str]) -> Generator[None, None, np.ndarray]:
        yield
        return np.stack([self._shapes[name] for name in names])


def copy_keys(request: KeysRequest) -> Steps[None]:
    """All targets change in the last step, which yields a summary, or none does. Closing the generator cancels."""
    targets, source_parts = dict.fromkeys(request.targets), request.source.parts if request.source else ()
    check_distinct(source_parts, [name for target in targets for name in target.parts])
    own = KeySource(request.source, request.tuning.source_mask) if request.source else None
    results, summaries = [], []
    with closing((yield from connected())) as client:
        source = own or Expressions((yield from ask(client, "expressions", "Fetching the expressions")))
        names = _chosen(source, request.keys)
        for target in targets:
            bases = {basis_name(mesh_object(name)) for name in target.parts}
            places, report = placed(names, shared_key_names(target), request.clash, bases), ""
            if places:
                new, report = yield from _onto(client, source, target, places, request)
                results.append(new)
            summaries.append(summary(len(places), len(names) - len(places), f"'{target.name}'", report))
    if own:
        own.check_unchanged()
    write_keys(source_parts, results)
    yield Progress("; ".join(summaries), 1.0)


def _chosen(source: KeySource | Expressions, wanted: tuple[str, ...] | None) -> list[str]:
    if missing := [name for name in wanted or () if name not in source.names]:
        raise TransferError(f"There is no shape key '{missing[0]}' on {source.survey.name}")
    if wanted == ():
        raise TransferError("No shape keys are chosen")
    return [name for name in source.names if wanted is None or name in wanted]


def _onto(
    client: Client, source: KeySource | Expressions, character: Character, places: dict[str, str], request: KeysRequest
) -> Steps[tuple[NewKeys, str]]:
    target, names = read_key_target(character, request.tuning.target_mask, places.values()), list(places)
    offsets: dict[Part, list[np.ndarray]] = {part: [] for part in target.body}

    def receive(_chunk: slice, reply: Message) -> None:
        for part, own in offsets.items():
            columns = target.columns[part]
            own.extend(part.within(reply["deformed"][:, columns] - target.shape.vertices[columns]))

    survey, tuning = source.survey, request.tuning
    if isinstance(source, Expressions):
        survey, tuning = source.survey_for(target), replace(tuning, model=FACE_MODEL)
    with closing(Job(client, survey, target, tuning, keys=True)) as job:
        bound = yield from job.move(
            len(names), f"'{character.name}': key", lambda chunk: source.read(names[chunk]), receive
        )
    return NewKeys(places, offsets), bound["summary"]
