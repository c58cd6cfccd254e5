"""Exported morph targets, blended as engines blend them."""

import bpy
import numpy as np
import pytest
import trimesh
from io_scene_fbx import parse_fbx

from blender_addon.motion.compact import MAX_MORPH_TARGETS, key_poses
from dilo_backend.data.formats.gltf_file import GltfFile
from dilo_backend.geometry.surface import unit
from tests.scenes import add_rigged
from tests.scripts.clips import FIGURE, add_dancer, add_hero, new_scene, save
from tests.scripts.reimport import gap, load, points
from tests.scripts.running import batch

HEIGHT, TOLERANCE = np.ptp(FIGURE.vertices[:, 2]), 0.003


def by_the_specification(base, offsets, weights):
    return unit(base + np.tensordot(weights, offsets, 1))


def as_godot(base, offsets, weights):
    """Godot 4 stores each target's whole normal at unit length, and skips small weights (skeleton.glsl)."""
    weights = weights * (abs(weights) > 1e-4)
    return unit((1 - weights.sum()) * base + np.tensordot(weights, unit(base + offsets), 1))


def with_the_four_heaviest(base, offsets, weights):
    """All that glTF asks of a client, with positions and normals."""
    heaviest = np.argsort(-abs(weights))[:4]
    return by_the_specification(base, offsets[heaviest], weights[heaviest])


@pytest.fixture(scope="module", params=[(31, [".blend"]), (31, []), (301, [".blend"])], ids=["shared", "alone", "long"])
def exported(request, tmp_path_factory):
    """A folder of outputs, their frames, and what a key per frame shows on some of those."""
    folder, (count, others) = tmp_path_factory.mktemp("engines"), request.param
    new_scene(24)
    add_dancer(frames := range(count))
    add_hero().data.shade_smooth()
    words = save(folder / "in.blend"), "--source", "Dancer", "--target", "Hero", "--model", "none"
    assert batch(*words, *(f"--output={folder}/out{suffix}" for suffix in (".glb", ".fbx", *others))) == 0
    assert batch(*words, "--key-per-frame", "--output", folder / "exact.blend") == 0
    load(folder / "exact.blend")
    return folder, frames, points([bpy.data.objects["Hero"]], frames[:: count // 10])


def morphs(folder):
    """The base (2, V, 3) and the offsets (2, K, V, 3) of positions and normals, the triangles, and weights (T, K)."""
    file = GltfFile(folder / "out.glb")
    ((primitive,),), (animation,) = (mesh["primitives"] for mesh in file.tree["meshes"]), file.tree["animations"]
    (sampler,) = (
        animation["samplers"][each["sampler"]] for each in animation["channels"] if each["target"]["path"] == "weights"
    )
    base = [file.array(primitive["attributes"][name]) for name in ("POSITION", "NORMAL")]
    offsets = np.array([[file.array(each[name]) for each in primitive["targets"]] for name in ("POSITION", "NORMAL")])
    weights = file.array(sampler["output"]).reshape(file.count(sampler["input"]), -1)
    return base, offsets, file.array(primitive["indices"]).reshape(-1, 3), weights


def test_a_glbs_targets_are_few_poses_with_weights_from_zero_to_one(exported):
    (rest, _), (offsets, _), _, weights = morphs(exported[0])
    assert weights.min() >= 0 and weights.sum(1).max() <= 1 + 1e-6 and (weights.max(0) == 1).all()
    assert len(offsets) <= MAX_MORPH_TARGETS
    # Engines take a mesh's bounds from its targets.
    played = rest + np.tensordot(weights, offsets, 1)
    np.testing.assert_allclose(np.ptp([rest, *rest + offsets], axis=(0, 1)), np.ptp(played, axis=(0, 1)), atol=0.01)


@pytest.mark.parametrize("blended", [by_the_specification, as_godot, with_the_four_heaviest])
def test_a_glbs_normals_are_those_of_the_pose(exported, blended):
    (rest, normals), offsets, faces, weights = morphs(exported[0])
    for own in weights[:: len(weights) // 10]:
        true = trimesh.Trimesh(rest + np.tensordot(own, offsets[0], 1), faces, process=False).vertex_normals
        assert np.quantile((blended(normals, offsets[1], own) * true).sum(1), 0.02) > np.cos(np.radians(3))


def test_an_fbx_files_weights_are_from_zero_to_a_hundred(exported):
    root, _ = parse_fbx.parse(str(exported[0] / "out.fbx"))
    found = {each.id: each.elems for each in root.elems}
    nodes = {each.props[0] for each in found[b"Objects"] if each.props[1].startswith(b"DeformPercent")}
    curves = {each.props[1] for each in found[b"Connections"] if each.props[2] in nodes}
    fields = (field for each in found[b"Objects"] if each.props[0] in curves for field in each.elems)
    weights = np.concatenate([field.props[0] for field in fields if field.id == b"KeyValueFloat"])
    assert (weights.min(), weights.max()) == (0, 100)


@pytest.mark.parametrize("suffix", [".glb", ".fbx"])
def test_an_export_is_within_the_tolerance(exported, suffix):
    folder, frames, exact = exported
    assert gap(points(load(folder / f"out{suffix}"), frames[:: len(frames) // 10]), exact) <= TOLERANCE * HEIGHT


@pytest.mark.parametrize("suffix", [".glb", ".fbx"])
def test_a_rig_and_the_users_own_keys_still_play_in_an_export(tmp_path, suffix):
    new_scene(24)
    add_dancer(frames := range(13))
    hero = add_rigged("Hero", FIGURE)
    hero.shape_key_add(name="Basis")
    key = hero.shape_key_add(name="Broad")
    key.points.foreach_set("co", (FIGURE.vertices * (1.1, 1, 1)).ravel())
    for frame, key.value in ((0, 0), (12, 1)):
        key.keyframe_insert("value", frame=frame)
    words = "--source", "Dancer", "--target", "Hero", "--target-mask", "LeftUpLeg", "--model", "none"
    blend, output = tmp_path / "out.blend", tmp_path / f"out{suffix}"
    assert batch(save(tmp_path / "in.blend"), *words, "--output", blend, "--output", output) == 0
    load(blend)
    baked = points([bpy.data.objects["Hero"]], frames)
    (hero,) = load(output)
    assert hero.find_armature() and {"Broad", "DiLO_0001"} < set(hero.data.shape_keys.key_blocks.keys())
    assert gap(points([hero], frames), baked) < 1e-4


def test_poses_that_repeat_share_a_key_and_slow_motion_needs_few():
    shapes = np.random.default_rng(0).standard_normal((2, 500, 3)).astype(np.float32)
    phase = np.arange(600) % 200 * 2 * np.pi / 200
    offsets = np.tensordot(np.column_stack([np.sin(phase), 1 - np.cos(phase)]), shapes, 1).astype(np.float32)
    poses, weights = key_poses(offsets, 0.05)
    assert np.linalg.norm(np.tensordot(weights, offsets[poses], 1) - offsets, axis=2).max() <= 0.05
    assert len(poses) < 100 and np.count_nonzero(weights, axis=1).max() == 2
    assert len(key_poses(np.stack([0 * shapes[0], *shapes, *shapes]), 0.05)[0]) == 2
