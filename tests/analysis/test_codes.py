"""Encoding, decoding and the commands built on them."""

import json

import numpy as np
import pytest
import torch
import trimesh
from matplotlib.image import imread
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from dilo_backend.analysis import embed, locate
from dilo_backend.analysis.explain import region_importance
from dilo_backend.analysis.locate import Locator, in_training_order
from dilo_backend.data.files import read_clip, write_clip
from dilo_backend.data.formats.npz import write_npz
from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.model.storage import load_model
from dilo_backend.training.job import train_to_file
from scripts.benchmark.error import pose_error
from tests.commands import dilo, refusal
from tests.worms import FACES, SETTINGS, random_poses, worm

POSES = random_poses(4, np.random.default_rng(7))
SLIM, STOUT = worm((0.7, 1.3, 0.16), POSES), worm((1.3, 0.8, 0.27), POSES)


def saved(path, vertices):
    write_npz(path, vertices=vertices, faces=FACES)
    return path


def generated(tmp_path, model, *words):
    dilo(*words, "--model", model, "-o", tmp_path / "out.npz")
    return read_clip(tmp_path / "out.npz").vertices


def codes_of(tmp_path, model, vertices):
    dilo("encode", saved(tmp_path / "again.npz", vertices), "--model", model, "-o", tmp_path / "codes.npz")
    return dict(np.load(tmp_path / "codes.npz"))


def test_decoding_gives_back_whole_meshes_in_their_place_and_units(model, tmp_path):
    placed = 100 * SLIM @ Rotation.random(random_state=1).as_matrix() + (500, 0, -30)
    write_clip(tmp_path / "meshes", placed, FACES)
    dilo("encode", tmp_path / "meshes", "--model", model, "-o", tmp_path / "codes.npz")
    decoded = generated(tmp_path, model, "decode", tmp_path / "codes.npz")
    assert np.linalg.norm(decoded - placed, axis=2).mean() < 0.01 * 100 * np.ptp(SLIM[0, :, 2])
    assert np.load(tmp_path / "codes.npz")["names"].tolist() == [f"frame_000{number}" for number in (1, 2, 3, 4)]


def test_decoding_with_another_shape_is_a_transfer(model, tmp_path):
    source, target = saved(tmp_path / "source.npz", SLIM[1:]), saved(tmp_path / "target.npz", STOUT[0])
    result = generated(tmp_path, model, "decode", source, "--shape-from", target)
    assert pose_error(result, STOUT[1:]) < 0.2 * pose_error(SLIM[1:], STOUT[1:])


def test_a_target_keeps_a_bump_that_the_model_cannot_shape(model, tmp_path):
    bumpy, tip = STOUT[0].copy(), STOUT[0, :, 2].argmax()
    bumpy[tip] += 0.3 * np.array([1, 0, 0])
    source, target = saved(tmp_path / "source.npz", SLIM[1:]), saved(tmp_path / "target.npz", bumpy)
    result = generated(tmp_path, model, "decode", source, "--shape-from", target)
    offsets = (result - STOUT[1:]) - (result - STOUT[1:]).mean(1, keepdims=True)
    assert np.linalg.norm(offsets[:, tip], axis=1) == pytest.approx(0.3, abs=0.08)


@pytest.mark.parametrize("as_cloud", [False, True])
def test_a_mesh_of_another_topology_or_a_scan_is_fitted_first_where_it_lies(tmp_path, still, as_cloud):
    lying = trimesh.Trimesh(100 * still.vertices[:, [1, 2, 0]] + 50, still.faces)
    scan = trimesh.sample.sample_surface(lying, 5000, seed=0)[0]
    write_npz(
        tmp_path / "puppet.npz",
        **{"vertices": scan} if as_cloud else {"vertices": lying.vertices, "faces": lying.faces},
    )
    (decoded,) = generated(tmp_path, "body", "decode", tmp_path / "puppet.npz")
    assert np.median(KDTree(scan).query(decoded)[0]) < 0.02 * lying.extents.max()


def test_frames_of_another_topology_are_searched_once_unless_their_order_differs(body_model, walker, monkeypatch):
    searches, search = [], locate.registration_of
    monkeypatch.setattr(locate, "registration_of", lambda *given: searches.append(1) or search(*given))
    soups, locator = walker.vertices[:, walker.faces], Locator(body_model)
    faces = np.arange(walker.faces.size).reshape(-1, 3)
    for soup, count in ((soups[0], 1), (soups[14], 1), (np.random.default_rng(0).permutation(soups[14]), 2)):
        (points,) = locator(Clip(soup.reshape(1, -1, 3), faces))
        assert (
            len(searches) == count
            and np.abs(np.ptp(points.cpu().numpy(), axis=0) - np.ptp(soup, axis=(0, 1))).max() < 0.05
        )


def test_a_point_cloud_in_the_training_order_gets_its_meshs_codes(model, tmp_path):
    write_npz(cloud := tmp_path / "cloud.npz", vertices=SLIM)
    np.testing.assert_array_equal(
        generated(tmp_path, model, "decode", cloud),
        generated(tmp_path, model, "decode", saved(tmp_path / "mesh.npz", SLIM)),
    )
    assert not in_training_order(load_model(model), Mesh(np.random.default_rng(0).permutation(SLIM[0]), []))
    write_npz(cloud, vertices=SLIM[0])
    dilo("explain", cloud, "--model", model, "-o", tmp_path / "why", "--regions", 8, "--samples", 50)
    assert len(np.unique(trimesh.load(tmp_path / "why" / "shape.ply").colors, axis=0)) > 2


def test_a_model_trained_on_point_clouds_is_like_one_trained_on_meshes(data, model, tmp_path):
    for path in data.glob("*/poses.npz"):
        write_npz(tmp_path / "clouds" / path.relative_to(data), vertices=read_clip(path).vertices)
    cloudy = tmp_path / "cloud.safetensors"
    train_to_file(tmp_path / "clouds", cloudy, SETTINGS | {"epochs": 20, "encoder_epochs": 15, "validation": 0.25})
    assert "refined codes" in dilo("evaluate", tmp_path / "clouds", "--model", cloudy)
    source, target = saved(tmp_path / "source.npz", SLIM[1:]), saved(tmp_path / "target.npz", STOUT[0])
    result = generated(tmp_path, cloudy, "decode", source, "--shape-from", target)
    assert pose_error(result, STOUT[1:]) < 0.2 * pose_error(SLIM[1:], STOUT[1:])
    # The surface that was found is closed, single, and wound outwards.
    own, true = (
        trimesh.Trimesh(each.vertices, each.faces) for each in (load_model(path).template for path in (cloudy, model))
    )
    assert (own.area, own.volume) == pytest.approx((true.area, true.volume), rel=0.1)


def test_codes_may_be_made_by_hand_but_not_for_another_model(model, tmp_path):
    codes = codes_of(tmp_path, model, SLIM)
    assert "codes of another model" in refusal("decode", tmp_path / "codes.npz", "-o", tmp_path / "out.npz")
    np.savez(own := tmp_path / "own.npz", deformation=codes["deformation"], shape=codes["shape"][0])
    assert len(generated(tmp_path, model, "decode", own)) == 4
    np.savez(own, deformation=codes["deformation"][:, :5], shape=codes["shape"])
    assert "'deformation' as finite numbers of shape (4, 8)" in refusal(
        "decode", own, "--model", model, "-o", tmp_path / "x"
    )


@pytest.mark.parametrize(("varied", "kept"), [("deformation", "shape"), ("shape", "deformation")])
def test_sampling_varies_one_code_alone(model, tmp_path, varied, kept):
    words = "sample", "--like", saved(tmp_path / "like.npz", SLIM[0]), "--vary", varied
    meshes = generated(tmp_path, model, *words)
    codes = codes_of(tmp_path, model, meshes)
    assert codes[varied].std(0).max() > 5 * codes[kept].std(0).max()
    np.testing.assert_array_equal(generated(tmp_path, model, *words), meshes)
    assert np.abs(generated(tmp_path, model, *words, "--seed", 1) - meshes).max() > 0.1


@pytest.mark.parametrize(("vary", "end"), [("deformation", SLIM[1]), ("shape", STOUT[0]), ("both", STOUT[1])])
def test_interpolation_goes_smoothly_to_the_other_mesh_in_the_chosen_code(model, tmp_path, vary, end):
    ends = saved(tmp_path / "first.npz", SLIM[0]), saved(tmp_path / "second.npz", STOUT[1])
    meshes = generated(tmp_path, model, "interpolate", *ends, "--vary", vary, "--steps", 6)
    assert pose_error(meshes[[0, -1]], np.stack([SLIM[0], end])) < 0.01
    steps = np.linalg.norm(np.diff(meshes, axis=0), axis=2).mean(1)
    assert steps.max() < 2 * steps.min()


def test_a_new_identitys_poses_get_the_names_of_the_examples(model, tmp_path):
    for name, vertices in zip(("bow", "coil", "lean", "reach"), SLIM, strict=True):
        saved(tmp_path / "examples" / f"{name}.npz", vertices)
    unknown = saved(tmp_path / "unknown.npz", STOUT[[2, 0, 3]])
    dilo("classify", tmp_path / "examples", unknown, "--model", model, "-o", tmp_path / "labels.json")
    assert [row["label"] for row in json.loads((tmp_path / "labels.json").read_text())["meshes"]] == [
        "lean",
        "bow",
        "reach",
    ]
    assert "different names, not 1" in refusal("classify", unknown, tmp_path / "examples", "--model", model)


def test_lime_finds_the_region_that_an_encoder_looks_at():
    points = torch.linspace(0, 1, 60)[:, None].expand(-1, 3)
    importance = region_importance(lambda clouds: clouds.amax(1), points, np.arange(60) // 10, 500, 0)
    assert importance[-1] > 3 * np.abs(importance[:-1]).max()


def test_explain_colours_the_mesh_for_each_encoder(model, tmp_path):
    dilo("explain", saved(tmp_path / "worm.npz", SLIM[0]), "--model", model, "-o", tmp_path / "why", "--regions", 8)
    numbers = json.loads((tmp_path / "why" / "importance.json").read_text())
    for encoder in ("deformation", "shape"):
        mesh = trimesh.load(tmp_path / "why" / f"{encoder}.ply", process=False)
        np.testing.assert_allclose(mesh.vertices, SLIM[0], atol=1e-6)
        red, _, blue, _ = mesh.visual.vertex_colors[numbers["regions"].index(np.argmax(numbers[encoder]))]
        assert red > 150 > blue
    # The ends are what bends.
    most = np.array(numbers["regions"]) == np.argmax(numbers["deformation"])
    assert np.abs(SLIM[0, most, 2]).mean() > 0.5
    assert imread(tmp_path / "why" / "explanation.png")[..., :3].std() > 0.05


def test_shape_codes_gather_by_identity_and_deformation_codes_do_not(data, model, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_OPT", "0")  # Optimising UMAP's code takes far longer than running it.
    plotted, embedding = [], embed.embedding
    monkeypatch.setattr(embed, "embedding", lambda *given: plotted.append(embedding(*given)) or plotted[-1])
    dilo("embed", data, "--model", model, "-o", tmp_path / "plot.PNG")
    owners = np.arange(12).repeat(24)
    by_shape, by_deformation = ((owners[KDTree(each).query(each, [2])[1][:, 0]] == owners).mean() for each in plotted)
    assert by_shape > 0.9 and by_deformation < 0.2
    assert imread(tmp_path / "plot.PNG")[..., :3].std() > 0.05


def test_no_command_writes_over_or_among_its_inputs(data, model, tmp_path):
    mesh = saved(tmp_path / "mesh.npz", SLIM[0])
    for words in (["encode", mesh], ["decode", mesh], ["sample", "--like", mesh], ["interpolate", mesh, mesh]):
        assert "one of the inputs" in refusal(*words, "--model", model, "-o", mesh)
    assert "among the meshes" in refusal("encode", data, "--model", model, "-o", data / "worm_0" / "poses.npz")
    assert "must end in .json" in refusal("evaluate", data, "--model", model, "-o", mesh)
    assert "not an empty folder" in refusal("explain", mesh, "--model", model, "-o", tmp_path)
    assert "where one is needed" in refusal("sample", "--like", data, "--model", model, "-o", tmp_path / "x")
    np.testing.assert_array_equal(read_clip(mesh).vertices[0], SLIM[0])
