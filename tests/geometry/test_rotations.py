import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from dilo_backend.geometry.rotations import best_rotation, nearest_rotation, patch_rotations, vector_to_rotation


def random_rotations(count, seed=0):
    return torch.from_numpy(Rotation.random(count, seed).as_matrix()).float()


@pytest.mark.parametrize("singular_values", [(3, 2, 1), (1, 0.5, 0), (1, 0.02, 0), (2, 1, -0.2)])
def test_nearest_rotation_is_the_product_of_the_singular_vectors(singular_values):
    left, right = random_rotations(50, 1), random_rotations(50, 2)
    matrices = left * torch.tensor(singular_values) @ right
    torch.testing.assert_close(nearest_rotation(matrices), left @ right, atol=1e-3, rtol=0)


def test_rotation_vectors_agree_with_scipy():
    vectors = np.random.default_rng(0).normal(size=(20, 3))
    np.testing.assert_allclose(
        vector_to_rotation(torch.from_numpy(vectors)), Rotation.from_rotvec(vectors).as_matrix(), atol=1e-9
    )


def test_each_patch_recovers_its_own_rotation_wherever_it_moved():
    before = torch.randn(40, 3, generator=torch.Generator().manual_seed(0))
    turns = random_rotations(2)
    after = torch.cat([before[:20] @ turns[0].T + 5, before[20:] @ turns[1].T - 3])
    patches = torch.eye(2).repeat_interleave(20, 1) / 20
    torch.testing.assert_close(patch_rotations(before, after, patches), turns, atol=1e-4, rtol=0)
    torch.testing.assert_close(best_rotation(before, after, patches[1]), turns[1], atol=1e-4, rtol=0)
