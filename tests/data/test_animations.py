"""Skeletal animation in BVH and glTF files."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from blender_addon.shared.stick_figure import stick_joints
from dilo_backend import InputError, read_clip, read_mesh
from tests.data.test_gltf import POINTS, QUARTER_TURN, Builder

BVH = """HIERARCHY
ROOT Bip01 Pelvis {
  OFFSET 0 1 0
  CHANNELS 6 Xposition Yposition Zposition Zrotation Xrotation Yrotation
  JOINT Tail
  {
    OFFSET 2 0 0
    CHANNELS 1 Yrotation
    End Site { OFFSET 1 0 0}
  }
}
MOTION
Frames: 2
Frame Time: .0083333
0 1 0  0 0 0  0
5 6 7  90 90 0  90
"""


def test_a_bvh_file_gives_its_joints_by_its_own_order_of_channels(tmp_path):
    (path := tmp_path / "take.BVH").write_text(BVH, newline="\r\n")
    clip = read_clip(path)
    assert (clip.rate, clip.hints.skin.names) == (120, ("Bip01 Pelvis", "Tail", "Tail end"))
    assert_allclose(clip.vertices[0], clip.rest, atol=1e-6)
    assert_allclose(stick_joints(clip.vertices[1]), [(5, 6, 7), (5, 8, 7), (4, 8, 7)], atol=1e-5)
    with pytest.raises(InputError, match="no mesh"):
        read_mesh(path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (BVH[:-8], "12 numbers, where 2 frames of 7"),
        (BVH[:150], "no MOTION"),
        (BVH.replace("  }\n", ""), "brace that is not closed"),
        (BVH.replace("}\nMOTION", "}}\nMOTION"), "outside any joint"),
        (BVH.replace(".0083333", "0"), "frames of 0 seconds"),
        (BVH.replace("Frames: 2", "Frames: 2000000000"), "limit"),
        (BVH.replace("5 6 7", "nan 6 7"), "NaN"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_damaged_bvh_file_is_refused_with_the_cause(tmp_path, text, cause):
    (path := tmp_path / "take.bvh").write_text(text)
    with pytest.raises(InputError, match=rf"take\.bvh.*{cause}"):
        read_clip(path)


def test_fbx_is_sent_to_blender(tmp_path):
    (path := tmp_path / "take.fbx").touch()
    with pytest.raises(InputError, match="needs Blender"):
        read_clip(path)


def animation(gltf, name, node, path, times, values, interpolation="LINEAR"):
    keys = {"input": np.array(times, "f4"), "output": np.array(values, "f4")}
    sampler = {key: gltf.accessor(each) for key, each in keys.items()} | {"interpolation": interpolation}
    return {"name": name, "samplers": [sampler], "channels": [{"sampler": 0, "target": {"node": node, "path": path}}]}


@pytest.mark.parametrize(
    ("interpolation", "values", "halfway"),
    [
        ("LINEAR", [(0, 0, 0), (4, 0, 0)], 2),
        ("STEP", [(0, 0, 0), (4, 0, 0)], 0),
        ("CUBICSPLINE", [(9, 0, 0), (0, 0, 0), (3, 0, 0), (1, 0, 0), (4, 0, 0), (9, 0, 0)], 2.5),
    ],
)
def test_keys_are_interpolated_as_the_specification_says(tmp_path, interpolation, values, halfway):
    gltf = Builder(tmp_path)
    gltf.mesh()
    clip = read_clip(gltf.save(animations=[animation(gltf, "", 0, "translation", [1, 3], values, interpolation)]))
    assert (clip.rate, len(clip.vertices)) == (24, 49)
    assert_allclose(clip.vertices[[0, 24, 48], 0, 0], [0, halfway, 4], atol=1e-5)


def test_a_skin_and_its_morphs_move_by_the_named_action_at_its_own_rate(tmp_path):
    gltf = Builder(tmp_path)
    skin = {"JOINTS_0": np.zeros((4, 4), "u1"), "WEIGHTS_0": np.tile(np.array([1, 0, 0, 0], "f4"), (4, 1))}
    attributes = {key: gltf.accessor(each) for key, each in skin.items()}
    gltf.mesh(gltf.primitive(attributes=attributes, targets=[{"POSITION": gltf.accessor(POINTS)}]))
    animations = [
        animation(gltf, "Turn", 1, "rotation", [0, 1 / 30], [(0, 0, 0, 1), QUARTER_TURN]),
        animation(gltf, "Swell", 0, "weights", [0, 1 / 30], [0, 1]),
    ]
    path = gltf.save({"mesh": 0, "skin": 0}, {"name": "Bone"}, skins=[{"joints": [1]}], animations=animations)
    turning = read_clip(path, "Turn")
    assert (turning.rate, turning.hints.skin.names) == (30, ("Bone",))
    assert_allclose(turning.vertices, [POINTS, POINTS[:, [1, 0, 2]] * (-1, 1, 1)], atol=1e-5)
    assert_allclose(read_clip(path, "Swell").vertices[1], 2 * POINTS, atol=1e-5)
    assert_allclose(read_mesh(path).vertices, POINTS)
    with pytest.raises(InputError, match="name one as the action: Turn, Swell"):
        read_clip(path)
    with pytest.raises(InputError, match="no animation 'Walk'; it has Turn, Swell"):
        read_clip(path, "Walk")


def test_nodes_without_a_mesh_become_a_stick_figure(tmp_path):
    gltf = Builder(tmp_path)
    turn = animation(gltf, "Turn", 1, "rotation", [0, 1 / 30], [(0, 0, 0, 1), QUARTER_TURN])
    clip = read_clip(gltf.save({"translation": [100, 0, 0]}, {"children": [0], "scale": [0.01] * 3}, animations=[turn]))
    assert clip.hints.is_bare
    assert_allclose(stick_joints(clip.vertices[1]), [(0, 0, 0), (0, 1, 0)], atol=1e-5)
