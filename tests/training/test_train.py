"""A tiny model, really trained, and judged on shapes and poses that it has not seen."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from dilo_backend.data.groups import Groups
from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.errors import InputError
from dilo_backend.geometry.rotations import best_rotation
from dilo_backend.geometry.surface import face_areas
from dilo_backend.model.architecture import Architecture
from dilo_backend.model.dilo import Model
from dilo_backend.training.config import TrainingConfig
from dilo_backend.training.reduce import reduce_groups
from dilo_backend.training.stages import Codes, optimise_codes
from dilo_backend.training.train import train
from dilo_backend.training.warm_start import warm_start
from dilo_backend.transfer.pipeline import transfer
from scripts.benchmark.error import pose_error
from tests.worms import FACES, random_poses, random_shapes, worm, write_worms

TINY = Architecture(160, parts=8, shape_size=4, deformation_size=8, width=32, encoder_points=128, encoder_width=64)
CONFIG = TrainingConfig(TINY, epochs=30, encoder_epochs=40, batch_size=32)


@pytest.fixture(scope="module")
def groups(tmp_path_factory):
    return Groups(write_worms(tmp_path_factory.mktemp("worms"), identities=24, poses=32))


@pytest.fixture(scope="module")
def model(groups):
    return train(groups, CONFIG)


@pytest.fixture(scope="module")
def unseen(model):
    """Every one of 6 shapes in every one of 6 poses (6, 6, V, 3), in template order and of unit area."""
    rng = np.random.default_rng(1)
    poses = random_poses(6, rng)
    clips = [worm(shape, poses) for shape in random_shapes(6, rng)]
    sized = [clip[:, model.template.indices] / np.sqrt(face_areas(clip[0], FACES).sum()) for clip in clips]
    return model.tensor(np.stack(sized))


def distance(first, second):
    """Mean vertex distance between meshes (..., V, 3), once rigidly aligned."""
    first, second = (each - each.mean(-2, keepdim=True) for each in torch.broadcast_tensors(first, second))
    even = torch.full(first.shape[-2:-1], 1 / first.shape[-2]).to(first)
    return (first @ best_rotation(first, second, even).mT - second).norm(dim=-1).mean().item()


def encoded(model, unseen):
    return [codes.unflatten(0, (6, 6)) for codes in model.encode(unseen.flatten(0, 1))]


def test_stage_one_improves_on_its_warm_start(groups):
    data = reduce_groups(groups, TINY)
    model = Model(replace(TINY, vertices=len(data.template.vertices)), data.template)

    def miss(codes):
        with torch.no_grad():
            return (model.generator(codes.deformations, codes.shapes[data.groups]) - data.meshes).norm(dim=-1).mean()

    start = Codes(*warm_start(model, data))
    before = miss(start)
    assert miss(optimise_codes(model, data, start, CONFIG)) < 0.5 * before


def test_the_encoders_and_generator_reconstruct_unseen_meshes(model, unseen):
    meshes = unseen.flatten(0, 1)
    assert distance(model.generator(*model.encode(meshes)), meshes) < 0.4 * distance(meshes.mean(0), meshes)


def test_deformation_codes_follow_the_pose_and_shape_codes_the_shape(model, unseen):
    deformation, shape = encoded(model, unseen)
    across_shapes, across_poses = 0, 1
    assert deformation.var(across_poses).sum(-1).mean() > 10 * deformation.var(across_shapes).sum(-1).mean()
    assert shape.var(across_shapes).sum(-1).mean() > 5 * shape.var(across_poses).sum(-1).mean()


def test_swapped_codes_give_one_meshs_pose_on_the_others_shape(model, unseen):
    deformation, shape = encoded(model, unseen)
    giver, taker = (lambda values: values.roll(1, 0)), (lambda values: values.roll(1, 1))
    swapped = model.generator(giver(deformation).flatten(0, 1), taker(shape).flatten(0, 1)).view_as(unseen)
    assert distance(swapped, unseen) < 0.5 * min(distance(giver(unseen), unseen), distance(taker(unseen), unseen))


def test_the_trained_model_transfers_onto_a_posed_target(model):
    poses = random_poses(6, np.random.default_rng(2))
    source, truth = worm((0.7, 1.3, 0.16), poses), worm((1.3, 0.7, 0.27), poses)
    result = transfer(Clip(source[1:], FACES), Mesh(truth[0], FACES), model)
    assert pose_error(result.vertices, truth[1:]) < 0.25 * pose_error(source[1:], truth[1:])


def test_the_same_seed_trains_the_same_model(groups):
    if torch.cuda.is_available():
        pytest.skip("CUDA sums in no fixed order")
    first, second = (train(groups, replace(CONFIG, epochs=1, encoder_epochs=1)).state_dict() for _ in range(2))
    torch.testing.assert_close(first, second)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_training_uses_cuda_when_present(model):
    assert {tensor.device.type for tensor in model.state_dict().values()} == {"cuda"}


def test_one_identity_is_too_few(tmp_path):
    with pytest.raises(InputError, match="at least two identities"):
        Groups(write_worms(tmp_path, identities=1, poses=2))
