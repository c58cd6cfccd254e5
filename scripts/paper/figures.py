"""Pictures like the paper's Figures 2 to 4, 8 and 9, from the default models that the tables made.

python -m scripts.paper.figures FOLDER [PICTURES]
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from blender_addon.shared.output import replacing
from dilo_backend.analysis.codes import decode, encode_rows
from dilo_backend.analysis.embed import draw_embeddings
from dilo_backend.analysis.encoded import Encoded
from dilo_backend.analysis.evaluation.evaluate import Benchmark
from dilo_backend.analysis.evaluation.pairs import UNSEEN
from dilo_backend.analysis.explain import draw_explanation, explain
from dilo_backend.analysis.picture import BLUE, GREY, ORANGE, draw_meshes
from dilo_backend.analysis.residual import with_residual
from dilo_backend.analysis.vary import sampled, varying
from dilo_backend.datasets.split import some, split_groups
from dilo_backend.model.storage import load_model
from dilo_backend.registration.coder import Coder
from scripts.paper.runs import DEFAULT, MINUTES, Experiment

PICTURES = Path(__file__).parents[2] / "docs" / "images"
EXPRESSIONS = ("mouth_extreme", "high_smile", "mouth_side_left", "cheeks_out", "wink_right")
PAIRS, SAMPLES, EMBEDDED = 3, 6, 2000


class Subject:
    """A stand-in with its default model."""

    def __init__(self, folder: Path, name: str) -> None:
        experiment = Experiment(folder, name, MINUTES[name])
        self.groups, self.model = experiment.groups(), load_model(experiment.model(DEFAULT))
        self.split, self.coder = split_groups(self.groups), Coder(self.model, refine=True)

    def transferred(self, targets: np.ndarray, sources: np.ndarray) -> np.ndarray:
        fits = (encode_rows(self.coder, self.groups, rows) for rows in (sources, targets))
        return with_residual(self.model, next(fits), next(fits), self.groups.take(targets)).numpy()

    def held_out(self, name: str) -> np.ndarray:
        return self.split.held_out[self.groups.names[self.split.held_out] == name]


def transfers(subjects: Sequence[Subject]) -> Figure:
    """The first test pairs with unseen identities in unseen poses."""
    figure = Figure((13, 5.4), layout="constrained")
    for part, subject in zip(figure.subfigures(1, 2, squeeze=False, width_ratios=(1, 1.2))[0], subjects, strict=True):
        targets, sources, truths = Benchmark(subject.groups, subject.split).pairs[UNSEEN][:PAIRS].T
        take, panels = subject.groups.take, part.subplots(PAIRS, 4)
        meshes = np.concatenate([take(sources), take(targets), subject.transferred(targets, sources), take(truths)])
        colours = np.repeat([BLUE, GREY, ORANGE, GREY], PAIRS, 0)
        draw_meshes(list(panels.T.flat), list(meshes), subject.groups.faces, list(colours))
        for panel, title in zip(panels[0], ("Source", "Target", "Result", "Truth"), strict=True):
            panel.set_title(title)
    return figure


def expressions(subject: Subject) -> Figure:
    """One training subject's expressions, on the two held-out subjects."""
    groups, training = subject.groups, subject.split.training
    whole = next(rows for rows in groups.by_identity(training) if set(EXPRESSIONS) <= set(groups.names[rows]))
    sources = np.array([whole[groups.names[whole] == name][0] for name in EXPRESSIONS])
    meshes, colours = list(groups.take(sources)), [BLUE] * len(sources)
    for target in subject.held_out("eyebrow"):
        meshes += [groups.mesh(target).vertices, *subject.transferred(np.full(len(sources), target), sources)]
        colours += [GREY, *[ORANGE] * len(sources)]
    figure = Figure((11, 6), layout="constrained")
    corner, *panels = figure.subplots(3, len(sources) + 1).flat
    corner.set_axis_off()
    draw_meshes(panels, meshes, groups.faces, colours)
    return figure


def explanations(subjects: Sequence[Subject]) -> Figure:
    figure = Figure((8, 8), layout="constrained")
    for row, (panels, subject) in enumerate(zip(figure.subplots(len(subjects), 3), subjects, strict=True)):
        mesh = subject.groups.mesh(subject.split.held_out[0])
        draw_explanation(list(panels), explain(subject.model, mesh, region_count=24, samples=1000, seed=0))
        for panel in panels if row else ():
            panel.set_title("")
    return figure


def samples(subjects: Sequence[Subject]) -> Figure:
    figure = Figure((11, 5.6), layout="constrained")
    for panels, subject in zip(figure.subplots(len(subjects), SAMPLES), subjects, strict=True):
        base = encode_rows(subject.coder, subject.groups, subject.split.training[:1])
        meshes = decode(subject.model, varying("deformation", sampled(subject.model, base, SAMPLES, 0), base))
        draw_meshes(list(panels), list(meshes.numpy()), subject.groups.faces, [ORANGE] * SAMPLES)
    return figure


def embeddings(subject: Subject) -> Figure:
    groups, rows = subject.groups, some(subject.split.training, EMBEDDED)
    identities = np.array(groups.identities)[groups.owners[rows]]
    figure = Figure((10, 4.6), layout="constrained")
    encoded = Encoded(encode_rows(subject.coder, groups, rows), identities, groups.names[rows])
    draw_embeddings(list(figure.subplots(1, 2)), encoded, identities, seed=0)
    return figure


def main() -> None:
    bodies, animals, faces = everyone = [Subject(Path(sys.argv[1]), name) for name in MINUTES]
    figures = {
        "transfers": transfers([bodies, animals]),
        "expressions": expressions(faces),
        "explanations": explanations(everyone),
        "samples": samples(everyone),
        "embeddings": embeddings(bodies),
    }
    for name, figure in figures.items():
        with replacing((Path(sys.argv[2]) if sys.argv[2:] else PICTURES) / f"paper_{name}.png") as draft:
            figure.savefig(draft, dpi=90)


if __name__ == "__main__":
    main()
