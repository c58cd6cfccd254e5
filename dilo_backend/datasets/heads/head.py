"""Anny's heads, with eyeballs, teeth and tongue, in metres. Z is up, and a head faces -Y."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from dilo_backend.datasets.bodies.shapes import load_anny

PARTS = ("body", "helper-l-eye", "helper-r-eye", "helper-tongue", "helper-upper-teeth", "helper-lower-teeth")
BONES = ("Neck", "Neck1", "Head")
FEATURES = ("cheek", "chin", "ear", "eye", "forehead", "head", "mouth", "neck", "nose")
# Standard deviation of Anny's local changes, whose range is -1 to 1, and of their difference between the sides.
FEATURE_SPREAD, ASYMMETRY = 0.4, 0.1
# Smooth swellings make up for what Anny's features cannot shape: their number, radii in metres, and steepness.
SWELLINGS, SWELLING_RADII, SWELLING = 30, (0.012, 0.06), 0.06
CARTOON_SHARE = 0.3
# Metres around an eye that grow with it.
EYE_REACH = 0.024


@dataclass(frozen=True)
class Head:
    """A neutral head (V, 3), and what each of the named actions (A, V, 3) adds to it."""

    vertices: np.ndarray
    faces: np.ndarray
    actions: np.ndarray
    names: list[str]


class Heads:
    def __init__(self) -> None:
        self.anny = load_anny("makehuman", facial_actions="all", local_changes="all", phenotypes="all")
        quads = _quads()
        on_head = self.anny.dense_vertex_bone_weights[:, [self.anny.bone_labels.index(bone) for bone in BONES]].sum(1)
        quads["body"] = quads["body"][(on_head.numpy()[quads["body"]] > 0.5).all(1)]
        self.kept, corners = np.unique(np.concatenate([quads[part] for part in PARTS]), return_inverse=True)
        self.faces = corners.reshape(-1, 4)[:, [[0, 1, 2], [0, 2, 3]]].reshape(-1, 3)
        self.eyes = [np.isin(self.kept, quads[part]) for part in PARTS[1:3]]
        self.names = list(self.anny.facial_action_labels)
        self.average = self._vertices()[0]
        self.actions = self._vertices(facial_actions=torch.eye(len(self.names)).double()) - self.average
        self.moving = np.abs(self.actions).max((0, 2)) > 1e-3

    def random(self, rng: np.random.Generator) -> Head:
        """Any age and build, with features of its own; some have a cartoon's big eyes."""
        phenotype = {label: rng.uniform() for label in self.anny.phenotype_labels} | {"age": rng.triangular(0, 0.7, 1)}
        labels = [label for label in self.anny.local_change_labels if any(name in label for name in FEATURES)]
        labels = [label for label in labels if "arm" not in label and not label.endswith(_SIDEWAYS)]
        both_sides = {_unsided(label): rng.normal(0, FEATURE_SPREAD) for label in labels}
        changes = {label: np.clip(both_sides[_unsided(label)] + rng.normal(0, ASYMMETRY), -1, 1) for label in labels}
        vertices = self._vertices(phenotype_kwargs=phenotype, local_changes_kwargs=changes)[0]
        # Anny's actions have one size, so every face is given the average's.
        face, usual = vertices[self.moving], self.average[self.moving]
        vertices = (vertices - face.mean(0)) * np.sqrt(usual.var(0).sum() / face.var(0).sum())
        posed = self._restyled(np.concatenate([vertices[None], vertices + self.actions]), rng)
        return Head(posed[0], self.faces, posed[1:] - posed[0], self.names)

    def _restyled(self, poses: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Reshape a head's poses (T, V, 3) symmetrically. Eyes grow with the space around them, so lids still meet."""
        style = rng.uniform(1, 2) if rng.uniform() < CARTOON_SHARE else 0.7
        growth = 0.35 * rng.uniform() * (style > 1)
        for eye in self.eyes:
            offsets = poses - poses[0, eye].mean(0)
            poses = poses + growth * offsets / (1 + (np.square(offsets).sum(-1, keepdims=True) / EYE_REACH**2) ** 2)
        neutral = poses[0]
        for centre in neutral[rng.integers(len(neutral), size=SWELLINGS)]:
            radius = np.exp(rng.uniform(*np.log(SWELLING_RADII)))
            push = rng.normal(0, style * SWELLING * radius / 2, 3)
            for side in (np.array([1, 1, 1]), np.array([-1, 1, 1])):
                neutral = (
                    neutral + side * push * np.exp(-np.square((neutral - side * centre) / radius).sum(1) / 2)[:, None]
                )
        return (poses + neutral - poses[0]) * np.exp(rng.normal(0, 0.04 * style, 3))

    def _vertices(self, **settings: Any) -> np.ndarray:
        with torch.no_grad():
            return self.anny(**settings)["rest_vertices"][:, self.kept].numpy()


# These push a feature in the middle of the face to one side.
_SIDEWAYS = ("head-trans-out", "neck-trans-out", "nose-trans-out", "mouth-trans-out")


def _unsided(label: str) -> str:
    return label.removeprefix("l-").removeprefix("r-")


def _quads() -> dict[str, np.ndarray]:
    """The base mesh's polygons by group. Anny's own topologies leave the teeth out."""
    from anny.paths import get_anny_root_dir
    from anny.utils.obj_utils import load_obj_file

    groups = load_obj_file(f"{get_anny_root_dir()}/data/mpfb2/3dobjs/base.obj")[2]
    return {part: groups[part]["face_vertex_indices"].numpy() for part in PARTS}
