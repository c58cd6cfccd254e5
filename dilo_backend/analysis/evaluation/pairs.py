"""Test pairs: transfers whose ground truth is in the data set."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from dilo_backend.data.files import SUFFIXES
from dilo_backend.datasets.groups import Groups
from dilo_backend.datasets.layout import deformation_name
from dilo_backend.datasets.split import Split
from dilo_backend.errors import InputError

SEEN, UNSEEN, OWN = "seen", "unseen", "own"
# As for SMPL-NPT in the paper.
PAIRS = 72
# The cosine between two identities' changes from one name to another: about 0.9 if the names mean the same
# poses, and about 0 if they only count frames.
SAME_POSES, COMPARISONS = 0.5, 32


class Names:
    """An index of meshes by identity and deformation name."""

    def __init__(self, groups: Groups, rows: np.ndarray) -> None:
        self.groups = groups
        self.rows = {(int(groups.owners[row]), str(groups.names[row])): int(row) for row in rows if groups.names[row]}
        self.owners: dict[str, list[int]] = {}
        for owner, name in self.rows:
            self.owners.setdefault(name, []).append(owner)

    def are_shared(self) -> bool:
        """Return whether meshes of one name are in one pose, judged by the distances between their points."""
        rng, cosines = np.random.default_rng(0), []
        common = [name for name, owners in self.owners.items() if len(owners) > 1]
        points = rng.integers(self.groups.vertex_count, size=1024)
        for _ in range(COMPARISONS if len(common) > 1 else 0):
            names = rng.choice(common, 2, replace=False)
            if len(owners := sorted(set(self.owners[names[0]]) & set(self.owners[names[1]]))) > 1:
                rows = np.array([self.rows[owner, name] for owner in rng.permutation(owners)[:2] for name in names])
                meshes = self.groups.take(rows, points) / self.groups.sizes[rows, None, None]
                lengths = np.linalg.norm(np.diff(meshes, axis=1), axis=2)
                first, second = lengths[::2] - lengths[1::2]
                cosines.append(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-12))
        # The lower quartile, since unrelated poses of a simple shape agree by chance half of the time.
        return bool(cosines) and bool(np.quantile(cosines, 0.25) > SAME_POSES)


def drawn_pairs(groups: Groups, split: Split, shared: bool, count: int) -> dict[str, np.ndarray]:
    """Return rows (N, 3) of target, source and ground truth, for held-out targets. The draw is seeded.

    Sources are held out too, if two such identities share a pose. Where names are not `shared`, a mesh's pose is
    given to another mesh of its own identity, which is the only transfer with a known result.
    """
    rng = np.random.default_rng(0)
    members = {int(groups.owners[rows[0]]): rows for rows in groups.by_identity(split.held_out)}
    truths = np.array([row for rows in members.values() if len(rows) > 1 for row in rows], int)
    sources = Names(groups, split.held_out if len(members) > 1 else np.arange(len(groups.owners)))
    trained = set(groups.names[split.training])
    found: dict[str, list[tuple[int, int, int]]] = {kind: [] for kind in (SEEN, UNSEEN, OWN)}
    for truth in rng.permutation(truths):
        owner, name = int(groups.owners[truth]), str(groups.names[truth])
        others = [sources.rows[each, name] for each in sources.owners.get(name, []) if each != owner]
        kind = OWN if not shared else SEEN if name in trained else UNSEEN
        in_neither = kind == UNSEEN and groups.published and not groups.published.is_unseen(name)
        if len(found[kind]) < count and (others or not shared) and not in_neither:
            target = rng.choice(members[owner][members[owner] != truth])
            found[kind].append((int(target), int(rng.choice(others) if shared else truth), int(truth)))
    return {kind: np.array(triples) for kind, triples in found.items() if triples}


def listed_pairs(groups: Groups, split: Split, lists: Sequence[Path]) -> dict[str, np.ndarray]:
    """Return the rows (N, 3) that test lists name, in lines of `identity pose truth`."""
    names, trained = Names(groups, np.arange(len(groups.owners))), set(groups.names[split.training])
    found: dict[str, list[list[int]]] = {SEEN: [], UNSEEN: []}
    for path in lists:
        lines = path.read_text("utf-8-sig", errors="replace").replace("\\", "/").splitlines()
        listed = [(number, line) for number, line in enumerate(lines, 1) if line.strip()[:1] not in ("", "#")]
        if not listed:
            raise InputError(f"{path} lists no pairs")
        for number, line in listed:
            words = line.strip().split("\t" if "\t" in line.strip() else None)
            if len(words) != 3:
                raise InputError(f"{path}, line {number}: three meshes are needed, as 'identity pose truth'")
            rows = [_row(names, word, f"{path}, line {number}") for word in words]
            found[SEEN if groups.names[rows[2]] in trained else UNSEEN].append(rows)
    return {kind: np.array(triples) for kind, triples in found.items() if triples}


def lists_in(folder: Path) -> list[Path]:
    """Return the test lists among a data set's files, such as human_test_list."""
    return sorted(
        path
        for path in folder.iterdir()
        if path.is_file() and path.stem.lower().endswith("test_list") and not path.name.startswith(".")
    )


def _row(names: Names, word: str, place: str) -> int:
    groups, path = names.groups, PurePosixPath(word)
    stem = str(path.with_suffix("")) if path.suffix.lower() in SUFFIXES else word
    identity, _, name = stem.partition("/")
    identity, name = (groups.published and groups.published.parse(stem)) or (identity, deformation_name(identity, name))
    if identity not in groups.identities or (key := (groups.identities.index(identity), name)) not in names.rows:
        raise InputError(f"{place}: {groups.folder} has no mesh {word}")
    return names.rows[key]
