"""Transfers onto rigged characters, against their own rigs: python -m scripts.benchmark.characters SET [PACK ...]

SET is a folder from `dilo dataset --rigged`. Name the packs that the model was not trained on.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dilo_backend.cache import Cache
from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.datasets.rigged.poses import Poser
from dilo_backend.datasets.rigged.store import RiggedSet, pack_of, read_rigged
from dilo_backend.errors import FitError
from dilo_backend.geometry.axes import UP_AXES, yaw
from dilo_backend.geometry.bones.skinning import bone_matrices, linear_blend_skinning
from dilo_backend.geometry.surface import vertex_areas
from dilo_backend.model.rigged.canonical import Character, aimed
from dilo_backend.model.rigged.mannequin import reposed
from dilo_backend.model.rigged.skeleton import Skeleton
from dilo_backend.transfer.pipeline import Options, transfer
from dilo_backend.transfer.route import routes_for

POSES = 12
# In percent of the size: a result is wrong past this mean error, or past this on one limb, the head or the trunk.
WRONG, WRONG_PART = 5.0, 15.0
TRIALS = ("as modelled", "posed", "as a source without a rest pose")


@dataclass(frozen=True)
class Case:
    name: str
    source: Clip
    target: Mesh
    truth: np.ndarray
    parts: np.ndarray

    def errors(self, result: np.ndarray) -> tuple[float, float]:
        """Return the mean miss by area, and that of the worst part, in percent. Each frame's shift is forgiven."""
        areas = vertex_areas(self.target.vertices, self.target.faces)
        miss = result - self.truth
        distances = np.linalg.norm(miss - (areas @ miss / areas.sum())[:, None], axis=2).mean(0)
        by_part = np.bincount(self.parts, areas * distances) / np.bincount(self.parts, areas).clip(1e-12)
        scale = 100 / np.ptp(self.target.vertices, axis=0).max()
        return scale * float(areas @ distances / areas.sum()), scale * float(by_part.max())


def posed(skeleton: Skeleton, character: Character, rotations: Tensor) -> np.ndarray:
    """Return the vertices (T, V, 3) that a character's own rig gives for rotations (T, K, 3, 3), on the floor."""
    joints = torch.from_numpy(character.joints)
    turns = rotations @ aimed(skeleton, joints).mT
    matrices = bone_matrices(turns, joints, reposed(skeleton, joints, turns))
    vertices, weights = torch.from_numpy(character.vertices), torch.from_numpy(character.weights)
    frames = linear_blend_skinning(vertices, weights, matrices).numpy()
    frames[..., 2] -= frames[..., 2].min(1, keepdims=True)
    return frames


def cases(rigged: RiggedSet, packs: list[str], trial: str) -> Iterator[Case]:
    """Each character of the packs with the set's first, in random poses, facing any way, and with Z or Y up."""
    skeleton, actor = rigged.skeleton, next(iter(rigged.characters.values()))
    for number, (name, character) in enumerate(rigged.characters.items()):
        if pack_of(name) not in packs:
            continue
        torch.manual_seed(number)
        rotations = Poser(skeleton)(torch.zeros(POSES + 1, dtype=torch.bool), torch.zeros(len(skeleton), 3))
        moves, still = rotations[1:], rotations[:1, :1].mT @ rotations[:1]
        source, target = (character, actor) if trial == TRIALS[2] else (actor, character)
        turn = (UP_AXES[number % 2] @ yaw(torch.rand(()) * 2 * torch.pi)).numpy().T
        clip = Clip(posed(skeleton, source, moves), source.faces, None if trial == TRIALS[2] else source.vertices)
        vertices = posed(skeleton, target, still)[0] if trial == TRIALS[1] else target.vertices
        parts = (2 * skeleton.regions + skeleton.is_right)[target.weights.argmax(1)]
        yield Case(name, clip, Mesh(vertices @ turn, target.faces, name), posed(skeleton, target, moves) @ turn, parts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path)
    parser.add_argument("packs", nargs="+")
    parser.add_argument("--model", default="auto")
    arguments = parser.parse_args()
    rigged, routes, cache = read_rigged(arguments.set), routes_for(arguments.model), Cache()
    for trial in TRIALS:
        scores, refused = [], 0
        for case in cases(rigged, arguments.packs, trial):
            try:
                result = transfer(case.source, case.target, routes, Options(contacts=False), cache)
            except FitError as problem:
                refused += 1
                print(f"  {case.name:32} refused: {problem}")
                continue
            scores.append(errors := case.errors(result.vertices))
            print(f"  {case.name:32} {errors[0]:.2f}%, worst part {errors[1]:.2f}%")
        wrong = sum(error > WRONG or part > WRONG_PART for error, part in scores)
        median = np.median([error for error, _ in scores])
        print(f"{trial}: {len(scores) - wrong} right, {wrong} wrong, {refused} refused; median error {median:.2f}%")


if __name__ == "__main__":
    main()
