"""The plane in which a surface mirrors itself."""

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from dilo_backend.geometry.mirror import SYMMETRIC, mirror_planes
from dilo_backend.geometry.sampling import oriented_samples


def planes_of(*boxes):
    turn, shift = Rotation.from_euler("zx", (15, 10), degrees=True), np.array([3.0, -2, 1])
    mesh = trimesh.util.concatenate([trimesh.creation.box(size).apply_translation(at) for size, at in boxes])
    samples = oriented_samples(turn.apply(np.array(mesh.vertices)) + shift, mesh.faces)[:3000]
    return mirror_planes(samples.points, samples.normals, np.eye(3)[:1], shift + 0.05), turn.apply((1, 0, 0)), shift


def test_a_turned_shape_has_its_plane_found_from_a_rough_guess():
    planes, normal, point = planes_of(((1, 2, 1.5), (0, 0, 0)), ((0.3, 1, 0.3), (0, -1.2, 0.2)))
    np.testing.assert_allclose(planes.normals[0], normal, atol=0.01)
    assert abs(planes.normals[0] @ point - planes.offsets[0]) < 0.01
    assert planes.misfits[0] < SYMMETRIC / 2


def test_a_staircase_has_no_such_plane():
    planes = planes_of(*(((1, 1 + step, 0.4), (0.8 * step, 0.5 * step, 0.7 * step)) for step in range(-1, 3)))[0]
    assert planes.misfits[0] > SYMMETRIC
