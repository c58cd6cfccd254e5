import numpy as np
import pytest

from dilo_backend.datasets.bodies.generate import generate_bodies
from dilo_backend.datasets.bodies.poses import angles_to_rotations
from dilo_backend.datasets.groups import Groups
from scripts.demo.puppet import puppet


def test_equal_angles_on_both_sides_give_a_symmetric_pose():
    figure = puppet(1)
    angles = np.tile([20.0, 35, -50], (1, len(figure.bones), 1))
    angles[0, [not name.startswith(("Left", "Right")) for name in figure.bones]] = 0
    posed = figure.posed(angles_to_rotations(figure.bones, angles))[0]
    left, right = (posed[figure.weights[:, figure.bones.index(bone)] > 0].mean(0) for bone in ("LeftHand", "RightHand"))
    np.testing.assert_allclose(left * (-1, 1, 1), right, atol=1e-6)
    assert left[2] < 1


@pytest.mark.anny
def test_generated_bodies_differ_repeat_by_seed_and_fit_the_shipped_model(tmp_path, body_model):
    generate_bodies(tmp_path / "small", identities=2, poses=3, seed=5)
    generate_bodies(tmp_path / "larger", identities=3, poses=3, seed=5)
    small, larger = Groups(tmp_path / "small"), Groups(tmp_path / "larger")
    first, second = small.read(0), small.read(1)
    assert (len(small), len(larger), len(first.vertices)) == (2, 3, 3)
    np.testing.assert_array_equal(larger.read(1).vertices, second.vertices)
    assert np.abs(first.vertices - second.vertices).mean() > 0.01
    assert np.abs(first.vertices[0] - first.vertices[1]).mean() > 0.01
    assert first.frame(0).topology == body_model.template.topology
