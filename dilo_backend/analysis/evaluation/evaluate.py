"""The paper's experiments on one model: the error of its transfers, and how well its codes are disentangled."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

import numpy as np
import torch

from dilo_backend.analysis.classify import MAX_CLASSES, MAX_EXAMPLES
from dilo_backend.analysis.codes import check_topology, decode, encode_rows, generated_points, swapped
from dilo_backend.analysis.evaluation.metrics import centred, chamfer, d_score, pmd, predictivity
from dilo_backend.analysis.evaluation.pairs import OWN, PAIRS, SEEN, UNSEEN, Names, drawn_pairs, listed_pairs, lists_in
from dilo_backend.analysis.residual import with_residual
from dilo_backend.datasets.groups import Groups
from dilo_backend.datasets.split import Split, some, split_groups
from dilo_backend.errors import InputError
from dilo_backend.geometry.procrustes import similarity
from dilo_backend.model.dilo import Model
from dilo_backend.registration.coder import Coder

COPY, KEEP = "copy the source", "keep the target"
ENCODERS, REFINED, RESIDUAL = "encoders", "refined codes", "refined, with residual"
# The trace of a rotation by 20 degrees. Build alone does not turn the best alignment of two meshes so far.
ALIGNED_TRACE = 2.88
# As in the paper's Table 3.
CLASSIFIED_MESHES = 400


@dataclass(frozen=True)
class Score:
    """Means over `pairs` transfers, in the meshes' units squared."""

    deformations: str
    method: str
    pmd: float
    cd: float
    pairs: int


@dataclass(frozen=True)
class Disentanglement:
    """E(Def|z), E(Def|s) and the D-score, on `meshes` meshes in `classes` deformations."""

    deformations: str
    method: str
    from_deformation_code: float
    from_shape_code: float
    d_score: float
    meshes: int
    classes: int


@dataclass(frozen=True)
class Evaluation:
    """`vertices` is how many were compared, and `identities` those that the model was tested on."""

    model: str
    data: str
    identities: list[str]
    vertices: int
    rotated: bool
    transfer: list[Score]
    disentanglement: list[Disentanglement]


def evaluate(
    model: Model, groups: Groups, lists: Sequence[Path] = (), refine: bool = True, rotate: bool | None = None
) -> Evaluation:
    """Return a model's transfer errors and D-scores on the identities that it was not trained on."""
    check_topology(model, groups)
    split = unseen_split(model, groups)
    benchmark = Benchmark(groups, split, lists, rotate)
    coders = [Coder(model, each) for each in (False, True)[: 1 + refine]]
    disentanglement = [row for coder in coders for row in benchmark.disentanglement(coder)]
    transfer = benchmark.baselines(generated_points(model))
    transfer += [score for coder in coders for score in benchmark.transfers(coder)]
    return Evaluation(
        model.name,
        str(groups.folder),
        groups.identities_of(split.held_out),
        len(model.detail.weights),
        benchmark.rotate,
        sorted(transfer, key=attrgetter("deformations")),
        sorted(disentanglement, key=attrgetter("deformations")),
    )


class Benchmark:
    """A data set's test pairs and labels, for the identities that a model was not trained on.

    Results are rotated onto their ground truth only if asked to `rotate`, or if the meshes are not aligned.
    """

    def __init__(self, groups: Groups, split: Split, lists: Sequence[Path] = (), rotate: bool | None = None) -> None:
        self.groups, self.split = groups, split
        published = groups.published
        self.shared = bool(published) or Names(groups, np.arange(len(groups.owners))).are_shared()
        if lists:
            self.pairs = listed_pairs(groups, split, lists)
        else:
            self.pairs = drawn_pairs(groups, split, self.shared, published.test_pairs if published else PAIRS)
            self.pairs |= listed_pairs(groups, split, lists_in(groups.folder))
        if not self.pairs:
            raise InputError(f"The held-out identities in {groups.folder} have too few meshes to make a test pair")
        self.rotate = self._is_unaligned() if rotate is None else rotate

    def baselines(self, points: np.ndarray | None = None) -> list[Score]:
        """Return the scores of copying the source and of keeping the target, on all vertices or on `points`."""
        return [
            self._score(kind, method, (self.groups.take(row[None], points)[0] for row in pairs[:, column]), points)
            for kind, pairs in self.pairs.items()
            for method, column in ((COPY, 1), (KEEP, 0))
            if (kind, method) != (OWN, COPY)  # There the source is the truth.
        ]

    def transfers(self, coder: Coder) -> list[Score]:
        """Return the scores of the paper's transfer with a coder's codes."""
        model, points, scores = coder.model, generated_points(coder.model), []
        for kind, pairs in self.pairs.items():
            targets, sources = (encode_rows(coder, self.groups, rows) for rows in pairs.T[:2])
            scores.append(self._score(kind, _method(coder), decode(model, swapped(sources, targets)).numpy(), points))
            if coder.refiner:
                outputs = with_residual(model, sources, targets, self.groups.take(pairs[:, 0], points))
                scores.append(self._score(kind, RESIDUAL, outputs.numpy(), points))
        return scores

    def disentanglement(self, coder: Coder) -> list[Disentanglement]:
        """Return the accuracy of classifiers that are trained on some identities' codes and tested on others'.

        For seen deformations they train on the training identities. Only held-out identities have the unseen
        ones, so there they train on one half of those and are tested on the other.
        """
        if not self.shared:
            return []
        groups, training, held_out = self.groups, self.split.training, self.split.held_out
        unseen = held_out[~np.isin(groups.names[held_out], groups.names[training])]
        if groups.published:
            unseen = unseen[np.array([groups.published.is_unseen(name) for name in groups.names[unseen]], bool)]
        trains = np.isin(groups.owners[unseen], np.unique(groups.owners[unseen])[::2])
        found = []
        for kind, train, tested in ((SEEN, training, held_out), (UNSEEN, unseen[trains], unseen[~trains])):
            names = np.unique(groups.names[train])
            train = some(train[np.isin(groups.names[train], some(names[names != ""], MAX_CLASSES))], MAX_EXAMPLES)
            tested = some(tested[np.isin(groups.names[tested], groups.names[train])], CLASSIFIED_MESHES)
            if len(tested) and (classes := len(set(groups.names[train]))) > 1:
                train_fits, test_fits = (encode_rows(coder, groups, rows) for rows in (train, tested))
                from_deformation, from_shape = (
                    predictivity(first.cpu().numpy(), groups.names[train], second.cpu().numpy(), groups.names[tested])
                    for first, second in (
                        (train_fits.deformation, test_fits.deformation),
                        (train_fits.shape, test_fits.shape),
                    )
                )
                scores = from_deformation, from_shape, d_score(from_deformation, from_shape)
                found.append(Disentanglement(kind, _method(coder), *scores, len(tested), classes))
        return found

    def _is_unaligned(self) -> bool:
        """Return whether meshes in one pose face different ways, so that no method could predict the rotation."""
        pairs = np.concatenate(list(self.pairs.values()))[:PAIRS]
        turns = similarity(*(torch.from_numpy(self.groups.take(rows)) for rows in pairs.T[1:]))[0]
        return bool(torch.einsum("bii->b", turns).quantile(0.25) < ALIGNED_TRACE)

    def _score(self, kind: str, method: str, outputs: Iterable[np.ndarray], points: np.ndarray | None) -> Score:
        errors = []
        for output, row in zip(outputs, self.pairs[kind][:, 2], strict=True):
            truth = self.groups.take(row[None], points)[0]
            if self.rotate:
                output = output @ similarity(torch.tensor(output[None]), torch.tensor(truth[None]))[0][0].T.numpy()
            output, truth = centred(output), centred(truth)
            errors.append((pmd(output, truth), chamfer(output, truth)))
        mean_pmd, mean_cd = np.mean(errors, 0).tolist()
        return Score(kind, method, mean_pmd, mean_cd, len(errors))


def _method(coder: Coder) -> str:
    return REFINED if coder.refiner else ENCODERS


def unseen_split(model: Model, groups: Groups) -> Split:
    """Return a split that holds out the identities that the model was not trained on, going by their names.

    If that is all of them, half are kept for training the classifier.
    """
    unseen = [name for name in groups.identities if name not in model.record.trained]
    if groups.published and model.record.data != groups.digest:
        return split_groups(groups)
    if not unseen:
        raise InputError(
            f"The model was trained on every identity in {groups.folder}, going by their names; "
            "evaluate it on others, or train it with --hold-out NAME"
        )
    if len(groups) - len(unseen) > 1:
        return split_groups(groups, hold_out=unseen)
    tested = unseen[1::2] if len(unseen) == len(groups) else unseen
    return Split(groups.rows_of([name for name in groups.identities if name not in tested]), groups.rows_of(tested))
