"""A tiny model, really trained, and judged on shapes and poses that it has not seen."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from dilo_backend.data.formats.npz import write_npz
from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.datasets.groups import Groups
from dilo_backend.errors import DiloError, InputError
from dilo_backend.geometry.rotations import best_rotation
from dilo_backend.geometry.surface import face_areas
from dilo_backend.model.architecture import Architecture
from dilo_backend.training.config import TrainingConfig
from dilo_backend.training.descent import Descent
from dilo_backend.training.records.history import Position
from dilo_backend.training.records.run import Run
from dilo_backend.training.stages import Codes, OptimiseCodes
from dilo_backend.training.start.reduce import reduce_groups
from dilo_backend.training.start.warm_start import warm_start
from dilo_backend.training.train import train, untrained_model
from dilo_backend.transfer.pipeline import transfer
from scripts.benchmark.error import pose_error
from tests.worms import FACES, SETTINGS, random_poses, random_shapes, worm, write_worms

TINY = Architecture(**SETTINGS["size"])
CONFIG = TrainingConfig(TINY, epochs=20, encoder_epochs=25, batch_size=32, up="z")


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
    model = untrained_model(data, CONFIG)

    def miss(codes):
        with torch.no_grad():
            return (model.generator(codes.deformations, codes.shapes[data.groups]) - data.meshes).norm(dim=-1).mean()

    start = Codes(*warm_start(model, data))
    before = miss(start)
    Descent(OptimiseCodes(model, data, start, CONFIG), Position(), 12).run()
    assert miss(start) < 0.5 * before


def test_the_encoders_and_generator_reconstruct_unseen_meshes(model, unseen):
    meshes = unseen.flatten(0, 1)
    assert distance(model.generator(*model.encode(meshes)), meshes) < 0.4 * distance(meshes.mean(0), meshes)


def test_deformation_codes_follow_the_pose_and_shape_codes_the_shape(model, unseen):
    deformation, shape = encoded(model, unseen)
    across_shapes, across_poses = 0, 1
    assert deformation.var(across_poses).sum(-1).mean() > 10 * deformation.var(across_shapes).sum(-1).mean()
    assert shape.var(across_shapes).sum(-1).mean() > 5 * shape.var(across_poses).sum(-1).mean()


def test_the_keypoint_encoder_betters_the_pointnets_at_any_place_and_size(model, unseen):
    meshes = unseen.flatten(0, 1)
    codes = model.encode_vertices(meshes)
    assert distance(model.generator(*codes), meshes) < 0.6 * distance(model.generator(*model.encode(meshes)), meshes)
    moved = 40 * meshes + 7
    torch.testing.assert_close(model.encode_vertices(moved), codes, atol=1e-3, rtol=0)


def swap_error(model, unseen):
    """Of transfers by the PointNets, as a share of the better trivial answer's error."""
    deformation, shape = encoded(model, unseen)
    swapped = model.generator(deformation.roll(1, 0).flatten(0, 1), shape.roll(1, 1).flatten(0, 1)).view_as(unseen)
    return distance(swapped, unseen) / min(distance(unseen.roll(1, axis), unseen) for axis in (0, 1))


def test_swapped_codes_give_one_meshs_pose_on_the_others_shape(model, unseen):
    assert swap_error(model, unseen) < 0.5


def test_the_trained_model_transfers_onto_a_posed_target(model):
    poses = random_poses(6, np.random.default_rng(2))
    source, truth = worm((0.7, 1.3, 0.16), poses), worm((1.3, 0.7, 0.27), poses)
    result = transfer(Clip(source[1:], FACES), Mesh(truth[0], FACES), model)
    assert pose_error(result.vertices, truth[1:]) < 0.25 * pose_error(source[1:], truth[1:])


def test_the_same_seed_trains_the_same_model(groups):
    brief = replace(CONFIG, epochs=1, encoder_epochs=1, batch_size=128)
    first, second, other = (train(groups, replace(brief, seed=seed)).state_dict() for seed in (0, 0, 1))
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    assert not torch.equal(first["example_deformations"], other["example_deformations"])


@pytest.mark.parametrize(
    "changes",
    [{"latent_optimisation": False}, {"size": replace(TINY, adain=False)}, {"precision": "mixed"}],
    ids=["no latent optimisation", "no AdaIN", "mixed precision"],
)
def test_the_variants_learn_to_transfer_too(groups, unseen, changes):
    variant = train(groups, replace(CONFIG, epochs=2, encoder_epochs=7, **changes))
    assert swap_error(variant, unseen) < 0.8
    assert any("modulator" in key for key in variant.state_dict()) == variant.size.adain


def test_meshes_need_not_be_aligned_centred_or_in_one_unit(groups, tmp_path):
    rng = np.random.default_rng(0)
    for index in range(6):
        frames = groups.read(index).vertices
        write_npz(tmp_path / "tidy" / f"{index}" / "poses.npz", vertices=frames, faces=FACES)
        frames = frames @ Rotation.random(len(frames), rng).as_matrix() + rng.normal(0, 20, (len(frames), 1, 3))
        frames *= rng.choice([0.01, 1, 100], (len(frames), 1, 1))
        write_npz(tmp_path / "messy" / f"{index}" / "poses.npz", vertices=frames, faces=FACES)
    whole = replace(TINY, vertices=1000, paper_networks=True)
    tidy, messy = (reduce_groups(Groups(tmp_path / name), whole) for name in ("tidy", "messy"))
    first, second = (each.meshes[:, each.template.indices.argsort()] for each in (tidy, messy))
    # One rotation of the whole set is all that may differ.
    assert distance(first.flatten(0, 1), second.flatten(0, 1)) < 0.15 * distance(first.mean(0), first)


def test_vertices_that_a_file_splits_along_seams_stay_joined(groups, tmp_path):
    for index in range(3):
        soup = groups.read(index).vertices[:, FACES.ravel()]
        write_npz(tmp_path / f"{index}" / "poses.npz", vertices=soup, faces=np.arange(FACES.size).reshape(-1, 3))
    template = reduce_groups(Groups(tmp_path), TINY).template
    assert len(template.vertices) > 150 and np.isfinite(template.node_distances).all()


def test_the_up_axis_of_people_is_found(walker, tmp_path):
    y_up = walker.vertices[:8] @ np.array([(1, 0, 0), (0, 0, -1), (0, 1, 0)])
    for name, build in (("slim", (0.9, 1, 0.9)), ("stout", (1.1, 1, 1.1))):
        write_npz(tmp_path / name / "walk.npz", vertices=y_up * build, faces=walker.faces)
    data = reduce_groups(Groups(tmp_path), TINY, up="auto")
    assert data.up == "y"
    assert np.ptp(data.template.vertices, axis=0).argmax() == 2


def test_every_vertex_follows_the_template(model):
    meshes = worm((0.9, 1.2, 0.2), random_poses(4, np.random.default_rng(4)))
    turned = torch.from_numpy(meshes @ Rotation.random(random_state=0).as_matrix() + 5).float()
    assert len(model.template.indices) < 0.6 * turned.shape[1]
    assert (model.detail(turned[:, model.template.indices]) - turned).norm(dim=2).mean() < 0.003


def test_held_out_identities_do_not_change_the_model(tmp_path):
    config = replace(CONFIG, epochs=1, encoder_epochs=1, hold_out=("worm_1",))
    folder = write_worms(tmp_path, identities=4, poses=16)
    first = train(Groups(folder), config)
    other = worm((1, 1, 0.3), random_poses(9, np.random.default_rng(9)))
    write_npz(folder / "worm_1" / "poses.npz", vertices=other, faces=FACES)
    assert first.record.held_out == ["worm_1"]
    torch.testing.assert_close(train(Groups(folder), config).state_dict(), first.state_dict())


def test_minutes_take_the_place_of_epochs(groups, tmp_path):
    run = Run(tmp_path / "timed.safetensors")
    train(groups, replace(CONFIG, epochs=10_000, encoder_epochs=1, minutes=0.03), run)
    ends = {epoch["stage"]: epoch for epoch in json.loads(run.history.read_text())["epochs"]}
    assert [epoch["seconds"] for epoch in ends.values()] == pytest.approx([0.9, 0.9], abs=0.4)


def test_divergence_is_an_error(groups):
    with pytest.raises(DiloError, match="diverged in epoch 1"):
        train(groups, replace(CONFIG, generator_rate=1e30))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_cuda_trains_as_well_in_mixed_precision_as_in_full(groups, model, unseen):
    assert swap_error(model, unseen) < 1.3 * swap_error(train(groups, replace(CONFIG, precision="full")), unseen)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_training_uses_cuda_when_present(model):
    assert {tensor.device.type for tensor in model.state_dict().values()} == {"cuda"}


def test_one_identity_is_too_few(tmp_path):
    with pytest.raises(InputError, match="at least two identities"):
        Groups(write_worms(tmp_path, identities=1, poses=2))
