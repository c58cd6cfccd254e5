"""Which of a data set's meshes are trained on, and which are held out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dilo_backend.datasets.groups import Groups
from dilo_backend.datasets.published import COMA
from dilo_backend.errors import InputError


@dataclass(frozen=True)
class Split:
    """Ascending rows of a data set. No identity has rows in both."""

    training: np.ndarray
    held_out: np.ndarray


def split_groups(groups: Groups, share: float = 0, hold_out: Sequence[str] = ()) -> Split:
    """Hold out the named identities, or else the paper's, or else an evenly spread `share`, rounded down."""
    if unknown := [name for name in hold_out if name not in groups.identities]:
        raise InputError(f"{groups.folder} has no identity '{unknown[0]}' to hold out")
    published = groups.published
    if hold_out:
        held = list(hold_out)
    elif published:
        held = published.testing(groups.identities)
    else:
        count = int(share * len(groups))
        held = [groups.identities[int((each + 0.5) * len(groups) / count)] for each in range(count)]
    rows = _peaks(groups) if published is COMA else np.arange(len(groups.owners))
    is_held = np.isin(rows, groups.rows_of(held))
    training = rows[~is_held]
    if published:
        training = training[np.array([published.trains_on(name) for name in groups.names[training]], bool)]
        training = some(training, published.training_meshes or len(training))
    if len(np.unique(groups.owners[training])) < 2:
        raise InputError(f"Holding out {', '.join(held)} leaves fewer than two identities to train on")
    return Split(training, rows[is_held])


def some(rows: np.ndarray, count: int) -> np.ndarray:
    """At most `count` rows, ascending: a random choice that is the same every time."""
    return np.sort(np.random.default_rng(0).permutation(rows)[:count])


def _peaks(groups: Groups) -> np.ndarray:
    """COMA's expressions are sequences that start neutral. Each counts once, at its strongest."""
    peaks = []
    for rows in groups.by_identity(np.arange(len(groups.owners))):
        for name in dict.fromkeys(groups.names[rows]):
            sequence = rows[groups.names[rows] == name]
            frames = groups.take(sequence)
            peaks.append(sequence[(frames - frames[0]).var(1).sum(1).argmax()])
    return np.sort(peaks)
