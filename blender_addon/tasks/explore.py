"""The model's uses beside a transfer, each from start to finish. The scene changes in the last step only."""

from collections.abc import Sequence
from contextlib import closing
from typing import Any

from ..scene.read.shape import Survey
from ..scene.read.source import Source
from ..scene.read.takes import current_pose
from ..scene.read.target import read_target
from ..scene.request import Character, Request, Take
from ..scene.write.copies import add_blend, add_plain, add_samples
from ..scene.write.paint import ATTENTION, MATCH, paint
from ..shared.wire import Message
from .job import Progress, Steps, ask, connected, match_fields, mesh_fields, showing


def preview(request: Request) -> Steps[None]:
    """Colour the source and the targets alike where the transfer would match them."""
    tuning = request.tuning
    survey, parts = yield from _surveyed(request.source, request.takes, tuning.source_mask)
    targets, replies = [read_target(character, tuning.target_mask) for character in request.targets], []
    for target in targets:
        replies.append((yield from _call("preview", "Fitting the meshes", **match_fields(survey, target, tuning))))
    paint(MATCH, parts, survey.shape.vertices, replies[0]["source"])
    for target, reply in zip(targets, replies, strict=True):
        paint(MATCH, [part.found_again().name for part in target.body], target.shape.vertices, reply["target"])
    yield Progress(f"Like colours match ({'; '.join(reply['summary'] for reply in replies)})", 1.0)


def attention(character: Character, model: str | None) -> Steps[None]:
    target = read_target(character, None)
    reply = yield from _call("attention", "Probing the encoders", model=model, **mesh_fields(target, "target"))
    for encoder, name in ATTENTION.items():
        paint(name, [part.found_again().name for part in target.body], target.shape.vertices, reply[encoder])
    yield Progress(f"Red is what matters most, in the colour attributes {' and '.join(ATTENTION.values())}", 1.0)


def blend(own: Character, other: Character, model: str | None) -> Steps[None]:
    """Add a copy of `own` whose sliders blend towards the shape and the current pose of `other`."""
    first, second = read_target(own, None), (yield from _surveyed(other, [current_pose()], None))[0]
    fields = mesh_fields(first, "target") | mesh_fields(second, "source") | {"source": second.vertices[0]}
    reply = yield from _call("blend", "Fitting the meshes", model=model, **fields)
    name = add_blend(first, reply["vertices"])
    yield Progress(f"'{name}' blends towards '{other.name}'", 1.0)


def sample(like: Sequence[Character], model: str | None, vary: str, count: int, seed: int) -> Steps[None]:
    """Add `count` copies of a character with random codes; or, given none, of the model's own mesh."""
    target = read_target(like[0], None) if like else None
    fields = mesh_fields(target, "target") if target else {}
    reply = yield from _call("sample", "Sampling", model=model, vary=vary, count=count, seed=seed, **fields)
    if target:
        add_samples(target, reply["vertices"])
    else:
        add_plain(reply["vertices"], reply["faces"])
    yield Progress(f"Added {count} samples", 1.0)


def _surveyed(character: Character, takes: Sequence[Take], mask: str | None) -> Steps[tuple[Survey, list[str]]]:
    """Return a character's survey, and the names of the parts that it covers."""
    with closing(Source(character, takes)) as source:
        return (yield from showing(source.survey(mask), Progress("Reading the meshes"))), source.parts


def _call(op: str, text: str, **fields: Any) -> Steps[Message]:
    with closing((yield from connected())) as client:
        return (yield from ask(client, op, text, **{name: each for name, each in fields.items() if each is not None}))
