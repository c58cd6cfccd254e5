"""Express the backend's world-space motion in each object's own terms."""

import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass

import numpy as np
from mathutils import Matrix

from ...shared.schedule import READ_SECONDS
from ..objects import keeping_frame, mesh_object, transformed
from ..read.placement import Placer, carried_among
from ..read.target import Part, Target

# Matrices that differ by less than this are the same but for rounding.
ROUNDING = 1e-4
# Frames between two turns of the interface.
BLOCK = 500


@dataclass(frozen=True)
class Path:
    """An object's locations (T, 3) and quaternions (T, 4) within its parent, and whether those ever leave its own.

    If it `is_sheared`, its vertices have taken a part of the motion.
    """

    locations: np.ndarray
    rotations: np.ndarray
    travels: bool
    is_sheared: bool


def parent_spaces(target: Target, frames: Sequence[int]) -> Generator[None, None, dict[Part, np.ndarray]]:
    """The spaces (T, 4, 4) of the parts that something else carries, whose motion the keys must make up for."""
    uppermost = {mesh_object(part.name): part for part in target.columns if not part.leader}
    spaces: dict[Part, list[Matrix]] = {uppermost[obj]: [] for obj in carried_among(uppermost)}
    done = 0 if spaces else len(frames)
    while done < len(frames):
        objects = {part: mesh_object(part.name) for part in target.columns}
        placer, deadline = Placer(objects.values()), time.monotonic() + READ_SECONDS
        with keeping_frame() as scene:
            while done < len(frames) and time.monotonic() < deadline:
                scene.frame_set(frames[done])
                for part, seen in spaces.items():
                    seen.append(placer.space(objects[part]))
                done += 1
        yield
    return {part: np.array(seen) for part, seen in spaces.items()}


def paths(
    target: Target, motions: dict[Part, np.ndarray], spaces: dict[Part, np.ndarray], offsets: np.ndarray
) -> Generator[None, None, dict[Part, Path]]:
    """Give each object as much of its rigid motion (T, 4, 4) as a location and a rotation can.

    The rest is nothing, unless a parent is scaled unevenly. It is added to the vertices' `offsets` (T, W, 3).
    """
    found: dict[Part, Path] = {}
    actual: dict[str | None, np.ndarray] = {None: np.eye(4)}
    while ready := [part for part in target.columns if part not in found and part.leader in actual]:
        for part in ready:
            world, space = np.array(part.world), spaces.get(part, actual[part.leader] @ np.array(part.space))
            wanted = np.linalg.pinv(space) @ motions[part] @ world
            rotations = yield from _nearest_rotations(wanted[:, :3, :3] / part.scale)
            basis = wanted.copy()
            basis[:, :3, :3] = np.array([each.to_matrix() for each in rotations]) * part.scale
            actual[part.name] = space @ basis @ np.linalg.inv(world)
            rests = np.linalg.inv(actual[part.name]) @ motions[part]
            standing, own = transformed(part.local.vertices, world), offsets[:, target.columns[part]]
            for frame in (sheared := np.flatnonzero(np.abs(rests[:, :3, :3] - np.eye(3)).max((1, 2)) > ROUNDING)):
                own[frame] = transformed(standing + own[frame], rests[frame]) - standing
                yield
            travels = not np.allclose(basis, np.array(part.basis), atol=ROUNDING / 10 * max(map(abs, part.scale)))
            found[part] = Path(wanted[:, :3, 3], continuous(np.array(rotations)), travels, len(sheared) > 0)
    return found


def _nearest_rotations(matrices: np.ndarray) -> Generator[None, None, list]:
    rotations = []
    for start in range(0, len(matrices), BLOCK):
        rotations += [Matrix(each).to_quaternion().normalized() for each in matrices[start : start + BLOCK].tolist()]
        yield
    return rotations


def continuous(quaternions: np.ndarray) -> np.ndarray:
    """Each on the side of the one before, so that blending two takes the short way."""
    flips = (quaternions[1:] * quaternions[:-1]).sum(1) < 0
    quaternions[1:] *= np.where(np.cumsum(flips) % 2, -1, 1)[:, None]
    return quaternions
