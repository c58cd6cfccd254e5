"""Checking a match, and the model's other uses."""

import bpy
import numpy as np
import pytest
from scipy.spatial import KDTree

from blender_addon.client.client import Client
from blender_addon.scene.characters import alone
from blender_addon.scene.write.marking import add_landmark, landmark_numbers
from blender_addon.scene.write.paint import ATTENTION, MATCH
from scripts.benchmark.error import pose_error
from scripts.demo.objects import add_mesh
from scripts.demo.puppet import puppet
from scripts.demo.walk import walk
from tests.reference import training_set_size
from tests.scenes import add_rigged, select, shown, snapshot

pytestmark = pytest.mark.usefixtures("addon")
FIGURE = puppet(2)


@pytest.fixture
def source():
    bpy.ops.wm.read_homefile(use_empty=True)
    return add_rigged("Source", FIGURE)


@pytest.fixture(autouse=True)
def target(source):
    select(source, target := add_mesh("Target", FIGURE.vertices, FIGURE.faces))
    return target


def colours(obj, name):
    return np.array([each.color[:3] for each in obj.data.color_attributes[name].data])


def test_the_preview_colours_the_same_places_alike_and_left_unlike_right(source, target):
    source.modifiers.new("Split", "EDGE_SPLIT")
    bpy.ops.dilo.preview()
    given, taken = colours(source, MATCH), colours(target, MATCH)
    mirrored = KDTree(FIGURE.vertices).query(FIGURE.vertices * (-1, 1, 1))[1]
    assert np.abs(given - taken).mean() < 0.02
    assert np.abs(taken - taken[mirrored]).mean() > 0.1
    assert not target.data.shape_keys
    bpy.ops.dilo.unpaint()
    assert not source.data.color_attributes and not target.data.color_attributes


def test_landmarks_placed_on_a_pose_reach_the_backend_in_pairs(source, target, monkeypatch):
    hand, foot = FIGURE.vertices[:, 0].argmin(), FIGURE.vertices[:, 2].argmin()
    posed = shown(source, [5])[0]
    for obj, places in ((source, posed[[hand, foot, 0]]), (target, FIGURE.vertices[[hand, foot]])):
        for place in places:
            add_landmark(alone(obj), obj, place)
    sent, send = {}, Client.send
    monkeypatch.setattr(Client, "send", lambda self, op, **fields: sent.update(fields) or send(self, op, **fields))
    bpy.ops.dilo.transfer()
    assert sent["source_landmarks"].tolist() == sent["target_landmarks"].tolist() == [hand, foot]
    bpy.ops.dilo.clear_landmarks()
    assert not landmark_numbers(alone(source))


def test_a_blend_s_sliders_take_a_copy_to_the_other_s_pose_and_shape(target, walker):
    truth = walk(FIGURE)
    other = add_mesh("Walker", walker.vertices[7], walker.faces)
    select(other, target)
    before = snapshot()[0]["Target"]
    bpy.ops.dilo.blend()
    handle = bpy.context.active_object

    def at(pose, shape):
        handle["Pose"], handle["Shape"] = pose, shape
        handle.update_tag()
        return shown(handle.children[0], [1])

    rest, posed = at(0.0, 0.0), at(1.0, 0.0)
    whole_way = pose_error(rest, truth[7:8])
    assert pose_error(rest, FIGURE.vertices[None]) < 1e-4
    assert pose_error(posed, truth[7:8]) < 0.4 * whole_way
    assert 0.3 < pose_error(at(0.45, 0.0), rest) / pose_error(posed, rest) < 0.7
    assert 0.003 < pose_error(at(0.0, 1.0), rest) < 0.5 * whole_way
    assert handle.children[0].data.materials.keys() == ["Target"]
    assert snapshot()[0]["Target"] == before


@pytest.mark.parametrize("selected", [True, False])
def test_samples_differ_stand_on_the_floor_and_follow_the_seed(target, selected):
    select(*[target] * selected)
    settings, drawn = bpy.context.scene.dilo, []
    for settings.seed, settings.count in ((1, 2), (1, 2), (2, 2)):
        before = set(bpy.data.objects)
        bpy.ops.dilo.sample()
        added = sorted((obj for obj in set(bpy.data.objects) - before if obj.data), key=lambda obj: obj.name)
        drawn.append(np.concatenate([shown(obj, [1]) for obj in added]))
    assert (drawn[0].shape[1] == len(FIGURE.vertices)) == selected
    np.testing.assert_allclose(drawn[0], drawn[1], atol=1e-5)
    assert min(pose_error(drawn[0], drawn[2]), pose_error(drawn[0][:1], drawn[0][1:])) > 0.02
    np.testing.assert_allclose(drawn[0][..., 2].min(1), 0, atol=1e-3)


def test_each_encoder_s_attention_is_painted(target):
    bpy.ops.dilo.attention()
    pose, shape = (colours(target, name) for name in ATTENTION.values())
    assert min(pose.std(0).max(), shape.std(0).max(), np.abs(pose - shape).max()) > 0.1


def test_an_exported_set_is_one_that_training_reads(source, target, tmp_path):
    other = add_rigged("../Other", FIGURE)
    select(source, other)
    settings = bpy.context.scene.dilo
    settings.set_folder = str(tmp_path / "set")
    settings.actions.add().name = "Kick"
    bpy.ops.dilo.export_set()
    assert training_set_size(str(tmp_path / "set")) == (2, 14, len(FIGURE.vertices))
    with pytest.raises(RuntimeError, match="already exists"):
        bpy.ops.dilo.export_set()
    settings.set_folder = str(tmp_path / "mixed")
    other.modifiers.new("Smooth", "SUBSURF")
    with pytest.raises(RuntimeError, match="does not have the vertices and faces of"):
        bpy.ops.dilo.export_set()
    assert not list((tmp_path / "mixed").iterdir())
