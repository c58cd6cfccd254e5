"""What the add-on wrote into an action, stored on that action, and what the user has done to it since."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from ..compat import action_curves, curves_in, slot_by_handle, slot_handle
from ..fingerprints import curve_digest
from ..notes import checked_version
from ..playback import players
from ..write.changes import Transaction
from .migration import upgraded_provenance

PROPERTY = "dilo"
FORMAT_VERSION = 2
# The channel group of baked curves, by which one is still known after both its keyframes and its path have changed.
GROUP = "DiLO"


@dataclass
class Provenance:
    """An action as the add-on left it.

    result: the transfer's identifier; empty for the animation that comes along with copied shape keys.
    take: which of the transfer's takes it plays.
    slot: the handle of the slot that was written. Blender adds others when the user keys related data-blocks.
    written, inherited: the digests, by `channel`, of its own curves and of those copied from the user's action.
    strip: the digest of the strip that was made for it, if any.
    kept: whether it has been left to the user for good.
    """

    name: str = ""
    result: str = ""
    take: str = ""
    slot: int = 0
    written: dict[str, str] = field(default_factory=dict)
    inherited: dict[str, str] = field(default_factory=dict)
    strip: str = ""
    kept: bool = False


@dataclass(frozen=True)
class Edits:
    """An action's curves by whose they are, and the inherited channels that the user has `deleted`.

    The `written` ones are the add-on's, and `reworked` tells whether the user has edited any of those. The user has
    `added` curves, and `changed` inherited ones.
    """

    written: list[Any]
    reworked: bool
    added: list[Any]
    changed: list[Any]
    deleted: set[str]


def channel(curve: Any) -> str:
    return f"{curve.data_path}[{curve.array_index}]"


def digests(curves: Iterable[Any]) -> dict[str, str]:
    return {channel(curve): curve_digest(curve) for curve in curves}


def is_generated(action: Any) -> bool:
    return bool(action.get(PROPERTY))


def read_provenance(action: Any) -> Provenance | None:
    if not (stored := action.get(PROPERTY)):
        return None
    if not isinstance(stored, str):
        return Provenance(**upgraded_provenance(action, digests))
    fields = checked_version(json.loads(stored), FORMAT_VERSION, action.name)
    del fields["format_version"]
    return Provenance(**fields)


def write_provenance(action: Any, provenance: Provenance) -> None:
    # As text, since a data path may be longer than a custom property's name can be.
    action[PROPERTY] = json.dumps({"format_version": FORMAT_VERSION, **vars(provenance)})


def sign(action: Any, provenance: Provenance, undo: Transaction) -> None:
    """Store a new action's provenance when the transaction commits, by which time the action has its final name."""
    undo.on_commit(lambda: write_provenance(action, replace(provenance, name=action.name)))


def provenance_of(player: Any) -> Provenance | None:
    """Return the provenance of what animation data or a strip plays, if the add-on wrote that."""
    provenance = read_provenance(player.action) if player.action else None
    return provenance if provenance and provenance.slot == slot_handle(player) else None


def result_players(block: Any, result: str) -> list[tuple[Any, Provenance]]:
    """Return the animation data and strips of a data-block that play the actions of one transfer."""
    found = [(player, provenance_of(player)) for player in players(block)]
    return [(player, each) for player, each in found if each and result and each.result == result and not each.kept]


def user_paths(block: Any) -> set[str]:
    """Return the data paths of a data-block that have a driver, or keyframes that no transfer baked."""
    curves = list(block.animation_data.drivers) if block and block.animation_data else []
    for player in players(block):
        own = provenance_of(player)
        baked = edits_of(player.action, own).written if own and own.result else []
        curves += set(curves_in(player)) - set(baked)
    return {curve.data_path for curve in curves}


def edits_of(action: Any, provenance: Provenance) -> Edits:
    curves = {channel(each): each for each in action_curves(action, slot_by_handle(action, provenance.slot))}
    now = digests(curves.values())
    written = {name for name, digest in now.items() if provenance.written.get(name) == digest}
    missing = {name: digest for name, digest in provenance.written.items() if name not in written}
    # A curve's data path changes when its shape key is renamed.
    renamed = {name for name, digest in now.items() if name not in written and digest in missing.values()}
    moved = {now[name] for name in renamed}
    reworked = {name for name, digest in missing.items() if name in now and digest not in moved} - renamed
    reworked |= {name for name, each in curves.items() if each.group and each.group.name == GROUP} - written - renamed
    own = written | renamed | reworked
    others = [name for name in now if name not in own]
    return Edits(
        written=[curve for name, curve in curves.items() if name in own],
        reworked=bool(reworked),
        added=[curves[name] for name in others if name not in provenance.inherited],
        changed=[curves[name] for name in others if provenance.inherited.get(name, now[name]) != now[name]],
        deleted=provenance.inherited.keys() - now.keys(),
    )


def is_claimed(action: Any, provenance: Provenance, edits: Edits) -> bool:
    """Return whether the user has made an action theirs: renamed it, protected it, or edited the curves written."""
    return bool(action.name != provenance.name or action.use_fake_user or action.asset_data or edits.reworked)
