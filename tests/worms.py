"""A family of meshes small enough to train on in seconds: tubes of two joints, with an exact answer for any pair."""

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from dilo_backend.data.formats.npz import write_npz
from dilo_backend.datasets.bodies.figure import Figure

BALL = trimesh.creation.uv_sphere(count=(28, 7))
FACES = np.asarray(BALL.faces)
SMALL = {"vertices": 160, "parts": 8, "shape_size": 4, "deformation_size": 8, "width": 32}
# Settings, as in a TOML file, for a model that suits them.
SETTINGS = {"up": "z", "batch_size": 32, "size": SMALL | {"encoder_points": 128, "encoder_width": 64, "keypoints": 12}}


def random_shapes(count, rng):
    """The lengths of the two ends, and the girth."""
    return rng.uniform((0.6, 0.6, 0.14), (1.4, 1.4, 0.3), (count, 3))


def random_poses(count, rng):
    """Each end's bend about X and Y, in radians."""
    return rng.uniform(-0.9, 0.9, (count, 2, 2))


def worm(shape, poses):
    """Vertices (T, V, 3). The section is oval and the top is thicker, so that no turn looks like another."""
    bottom, top, girth = shape
    along = 1.5 * np.arcsin(np.clip(BALL.vertices[:, 2], -1, 1)) / (np.pi / 2)
    radial = np.hypot(*BALL.vertices[:, :2].T)[:, None] + 1e-9
    section = BALL.vertices[:, :2] / radial**0.8 * (1.5, 1) * girth * (1 + 0.2 * along[:, None])
    height = np.interp(along, (-1.5, -0.5, 0.5, 1.5), (-0.5 - bottom, -0.5, 0.5, 0.5 + top))
    ends = np.clip((np.stack([-along, along], 1) - 0.35) / 0.3, 0, 1)
    joints = np.array([(0, 0, 0), (0, 0, -0.5), (0, 0, 0.5)])
    figure = Figure(np.c_[section, height], FACES, joints, np.c_[1 - ends.sum(1), ends], ["a", "b", "c"], [-1, 0, 0])
    vectors = np.pad(poses, ((0, 0), (1, 0), (0, 1)))
    return figure.posed(Rotation.from_rotvec(vectors.reshape(-1, 3)).as_matrix().reshape(-1, 3, 3, 3)).astype("f4")


def write_worms(folder, identities, poses, shared=False):
    """Each identity in poses of its own, or all in the same `shared` ones."""
    rng = np.random.default_rng(0)
    for index, shape in enumerate(random_shapes(identities, rng)):
        frames = worm(shape, random_poses(poses, np.random.default_rng(100) if shared else rng))
        write_npz(folder / f"worm_{index}" / "poses.npz", vertices=frames, faces=FACES)
    return folder
