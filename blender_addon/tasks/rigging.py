"""Rig characters that have no source, and show their joints, each from start to finish."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from ..client.client import Client
from ..motion.skeleton import rigid
from ..scene.objects import any_object, scene_object
from ..scene.ownership.remove import is_changed
from ..scene.ownership.rigs import without_result_rigs
from ..scene.read.attachments import with_attachments
from ..scene.read.source import read_vertices
from ..scene.read.target import Target, read_target
from ..scene.request import Character, Tuning, check_distinct
from ..scene.rig.joints import add_guide
from ..scene.rig.new_rig import NewRig
from ..scene.rig.rig_only import Rigged, write_rigs
from ..shared.errors import TransferError
from ..shared.wire import Message
from .job import Progress, Steps, ask, connected, mesh_fields


def rig(characters: Sequence[Character], tuning: Tuning, t_pose: bool) -> Steps[None]:
    """Give each character an armature, in its own pose or in a T-pose. All change in the last step, or none does."""
    check_distinct((), names := [name for character in characters for name in character.parts])
    for name in filter(lambda name: is_changed(scene_object(name)), names):
        raise TransferError(f"'{name}' has an animation or an armature from DiLO already; remove that first")
    results, summaries = [], []
    with closing((yield from connected())) as client:
        for target in [read_target(character, None, dressed=True) for character in characters]:
            own = yield from _armature(client, target, tuning)
            posed = (yield from _armature(client, target, tuning, t_pose=True)) if t_pose else own
            results.append(Rigged(NewRig.of(target, posed), _motions(own, posed) if t_pose else None))
            summaries.append(f"'{target.name}' has {len(own['names'])} bones ({_verdict(own)})")
    write_rigs(results)
    yield Progress("; ".join(summaries), 1.0)


def check_joints(character: Character, tuning: Tuning) -> Steps[None]:
    """Add a guide with a character's joints, however doubtful. It is taken as a target of `tuning`."""
    with without_result_rigs(with_attachments(list(map(scene_object, character.parts)))):
        target = replace(read_target(character, None), props={})
    with closing((yield from connected())) as client:
        armature = yield from _armature(client, target, tuning, draft=True)
    add_guide(
        NewRig.of(target, armature), np.concatenate([read_vertices(any_object(part.name)) for part in target.body])
    )
    yield Progress(f"Drag the joints of '{target.name}' into place, and confirm them ({_verdict(armature)})", 1.0)


def _armature(client: Client, target: Target, tuning: Tuning, **options: Any) -> Steps[Message]:
    fields = mesh_fields(target, "target", tuning) | options
    return (yield from ask(client, "rig", f"Rigging '{target.name}'", model=tuning.model, **fields))


def _verdict(armature: Message) -> str:
    return f"model '{armature['model']}', confidence {armature['confidence']:.0%}"


def _motions(before: Message, after: Message) -> np.ndarray:
    """Return each bone's rigid motion (K, 4, 4) from one pose of an armature to another."""
    return rigid(after["axes"], after["joints"]) @ np.linalg.inv(rigid(before["axes"], before["joints"]))
