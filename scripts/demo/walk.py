"""A walk with a wave. `python -m scripts.demo.walk` makes the bundled clip again, and needs Anny."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from dilo_backend.data.formats.npz import write_npz
from dilo_backend.datasets.bodies.figure import Figure
from dilo_backend.datasets.bodies.poses import angles_to_rotations

CLIP = Path(__file__).with_name("walk.npz")
FRAMES = 28
# Two steps, in hip heights.
STRIDE = 1.45


def walk(figure: Figure) -> np.ndarray:
    """One cycle (T, V, 3), on the floor that the figure stands on."""
    phase = 2 * np.pi * np.arange(FRAMES) / FRAMES
    angles = np.zeros((FRAMES, len(figure.bones), 3))

    def turn(bone: str, x: ArrayLike = 0, y: ArrayLike = 0, z: ArrayLike = 0) -> None:
        for axis, degrees in enumerate((x, y, z)):
            angles[:, figure.bones.index(bone), axis] = degrees

    for side, step in (("Left", phase), ("Right", phase + np.pi)):
        turn(f"{side}UpLeg", x=-10 - 24 * np.sin(step))
        turn(f"{side}Leg", x=8 + 55 * np.maximum(np.cos(step + 0.45), 0) ** 2)
        turn(f"{side}Foot", x=-8 * np.sin(step))
    turn("LeftArm", x=-15 - 12 * np.sin(phase), y=68, z=18 * np.sin(phase))
    turn("LeftForeArm", z=-25 + 12 * np.sin(phase))
    turn("RightArm", x=-80, y=-5, z=-15)
    turn("RightForeArm", z=-70 + 25 * np.sin(2 * phase))
    turn("LowerBack", x=3, z=7 * np.sin(phase))
    turn("Head", z=-7 * np.sin(phase))

    frames = figure.posed(angles_to_rotations(figure.bones, angles))
    floor = figure.vertices[:, 2].min()
    frames[..., 2] += floor - frames[..., 2].min(1, keepdims=True)
    frames[..., 1] -= STRIDE * (figure.joints[0, 2] - floor) * phase[:, None] / (2 * np.pi)
    return frames


def main() -> None:
    from dilo_backend.datasets.bodies.shapes import anny_figure, load_anny  # Only this needs torch.

    figure = anny_figure(load_anny("notoes_collapse10pc"), {"age": 0.7, "height": 0.45})
    lift = np.array([0, 0, -figure.vertices[:, 2].min()])
    frames, rest = (np.float32(points + lift) for points in (walk(figure), figure.vertices))
    write_npz(CLIP, vertices=frames, rest=rest, faces=figure.faces.astype(np.int32))


if __name__ == "__main__":
    main()
