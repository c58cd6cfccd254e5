"""Convert the backend's world-space rigid motion into each object's location and rotation."""

import time
from collections.abc import Generator, Sequence
from dataclasses import dataclass

import numpy as np
from mathutils import Matrix

from ...motion.offsets import Offsets
from ...motion.quaternions import continuous
from ...shared.schedule import READ_SECONDS
from ..objects import any_object, transformed
from ..ownership.rigs import without_result_rigs
from ..read.placement import Placer, carried_among
from ..read.target import Part, Target
from ..timeline import keeping_frame, set_frame

# Matrices that differ by less than this are the same but for rounding.
ROUNDING = 1e-4
# Frames between two turns of the interface.
BLOCK = 500


@dataclass(frozen=True)
class Path:
    """An object's locations (T, 3) and quaternions (T, 4) in its parent's space.

    It `travels` if those ever differ from its own. If it `is_sheared`, its vertices have taken over part of the motion.
    """

    locations: np.ndarray
    rotations: np.ndarray
    travels: bool
    is_sheared: bool


def still_path(part: Part, count: int) -> Path:
    """Return the path of `count` frames on which a part stays where it stands."""
    unscaled = part.basis @ Matrix.Diagonal([*part.scale, 1]).inverted_safe()
    location, rotation = (np.tile(each[:], (count, 1)) for each in (unscaled.translation, unscaled.to_quaternion()))
    return Path(location, rotation, travels=False, is_sheared=False)


def parent_spaces(target: Target, frames: Sequence[float]) -> Generator[None, None, dict[Part, np.ndarray]]:
    """Return the parent spaces (T, 4, 4) of the parts under a moving parent, which their keyframes must cancel."""
    uppermost = {any_object(part.name): part for part in target.columns if not part.leader}
    with without_result_rigs(any_object(part.name) for part in target.columns):
        spaces: dict[Part, list[Matrix]] = {uppermost[obj]: [] for obj in carried_among(uppermost)}
    done = 0 if spaces else len(frames)
    while done < len(frames):
        objects = {part: any_object(part.name) for part in target.columns}
        placer = Placer(objects.values())
        with keeping_frame() as scene, without_result_rigs(objects.values()):
            deadline = time.monotonic() + READ_SECONDS
            while done < len(frames) and time.monotonic() < deadline:
                set_frame(scene, frames[done])
                for part, seen in spaces.items():
                    obj, mount = objects[part], part.mount
                    seen.append(mount.holder_of(obj).matrix_world @ mount.inverse if mount else placer.free_space(obj))
                done += 1
        yield
    return {part: np.array(seen) for part, seen in spaces.items()}


def paths(
    target: Target, motions: dict[Part, np.ndarray], spaces: dict[Part, np.ndarray], offsets: Offsets, whole: bool
) -> Generator[None, None, dict[Part, Path]]:
    """Return the location and rotation that come nearest to each part's world-space rigid motion (T, 4, 4).

    They match it exactly unless a parent is scaled unevenly. The residual shear is then added to the vertices'
    `offsets`. Under a `whole` pose the parts' constraints will be off.
    """
    found: dict[Part, Path] = {}
    actual: dict[str | None, np.ndarray] = {None: np.eye(4)}
    while ready := [part for part in target.columns if part not in found and part.leader in actual]:
        for part in ready:
            still = part.space @ part.offset.inverted_safe() if whole else part.space
            world, space = np.array(part.world), spaces.get(part, actual[part.leader] @ np.array(still))
            wanted = np.linalg.pinv(space) @ motions[part] @ world
            rotations = yield from _nearest_rotations(wanted[:, :3, :3] / part.scale)
            basis = wanted.copy()
            basis[:, :3, :3] = np.array([each.to_matrix() for each in rotations]) * part.scale
            basis[:, :3, 3] += (wanted - basis)[:, :3, :3] @ part.pivot
            actual[part.name] = space @ basis @ np.linalg.inv(world)
            residuals = np.linalg.inv(actual[part.name]) @ motions[part]
            sheared = np.flatnonzero(np.abs(residuals[:, :3, :3] - np.eye(3)).max((1, 2)) > ROUNDING)
            for frame in sheared.tolist():
                points = transformed(part.local.vertices, world) + offsets.frame(frame)[own := target.columns[part]]
                offsets.add(slice(frame, frame + 1), own, (transformed(points, residuals[frame]) - points)[None])
                yield
            travels = not np.allclose(basis, np.array(part.basis), atol=ROUNDING / 10 * max(map(abs, part.scale)))
            found[part] = Path(basis[:, :3, 3], continuous(np.array(rotations)), travels, len(sheared) > 0)
    return found


def _nearest_rotations(matrices: np.ndarray) -> Generator[None, None, list]:
    rotations = []
    for start in range(0, len(matrices), BLOCK):
        rotations += [Matrix(each).to_quaternion().normalized() for each in matrices[start : start + BLOCK].tolist()]
        yield
    return rotations
