"""Sets of shape keys, masks and faces in the bpy module, with a real backend process."""

import bpy
import numpy as np
import pytest

from blender_addon.scene.compat import curves_in, key_points, read_floats
from blender_addon.scene.files import export
from blender_addon.scene.write import key_motion
from blender_addon.ui.status import status
from scripts.benchmark.heads import person
from scripts.demo.objects import add_mesh
from tests.key_scenes import BLINK, JAW, NAMES, add_keyed_head, add_parts, add_rig, keyframe, values
from tests.scenes import push_down, select, shown, snapshot
from tests.scripts.reimport import load

pytestmark = [pytest.mark.anny, pytest.mark.usefixtures("addon")]
FRAMES = [1, 3, 4.5, 8, 12, 17, 26]


def head(name, index):
    return add_mesh(name, person(index).vertices, person(index).faces[::-1])


@pytest.fixture(autouse=True)
def source():
    bpy.ops.wm.read_homefile(use_empty=True)
    return add_keyed_head("Actor", person(0).vertices, person(0).faces, person(0).actions)


@pytest.fixture
def target(source):
    select(source, target := head("Ann", 1))
    return target


def keys_of(obj):
    return obj.data.shape_keys.key_blocks


def shape(obj, name):
    return read_floats(key_points(keys_of(obj)[name]), "co")


def test_a_driven_animated_set_plays_on_two_targets_and_survives_gltf(source, target, tmp_path):
    other = head("Bo", 2)
    other.location, other.rotation_euler, other.scale = (1, 2, 3), (0, 0, 1), (5, 5, 5)
    other.select_set(True)
    assert bpy.ops.dilo.copy_keys() == {"FINISHED"}
    played = values(source, FRAMES)
    assert (np.ptp(played[:, :4], axis=0) > 0.3).all()
    for obj, index in ((target, 1), (other, 2)):
        assert keys_of(obj).keys()[1:] == NAMES
        for own, theirs in zip(keys_of(obj), keys_of(source), strict=True):
            assert (own.slider_min, own.slider_max, own.mute) == (theirs.slider_min, theirs.slider_max, theirs.mute)
        np.testing.assert_allclose(values(obj, FRAMES), played, atol=1e-6)
        assert person(index).error(JAW, shape(obj, JAW)) < 0.3

    bpy.context.scene.frame_end = 26
    export([target, other], tmp_path / "heads.glb", rigged=True, animated=True)
    bpy.ops.wm.read_homefile(use_empty=True)
    bpy.ops.import_scene.gltf(filepath=str(tmp_path / "heads.glb"))
    for name in ("Ann", "Bo"):
        # glTF has no muted keys.
        assert keys_of(bpy.data.objects[name]).keys()[1:] == NAMES[:4]
        np.testing.assert_allclose(values(bpy.data.objects[name], FRAMES[3:]), played[3:, :4], atol=1e-3)


def test_strips_that_adjoin_or_start_before_zero_keep_their_places(source, target):
    strips = source.data.shape_keys.animation_data.nla_tracks[0].strips
    strips.new("Early", -12, strips[0].action).use_reverse = True
    late = strips.new("Late", 25, strips["Kiss"].action)
    late.action_frame_end, late.blend_in, late.use_animated_influence = 5, 2, True
    for frame, late.influence in ((25, 0.2), (29, 0.9)):
        late.keyframe_insert("influence", frame=frame)
    bpy.ops.dilo.copy_keys()
    np.testing.assert_allclose(*(values(each, range(-13, 32)) for each in (target, source)), atol=1e-6)


@pytest.mark.parametrize("setting", ["solo", "influence", "NLA off"])
def test_the_target_s_nla_settings_alter_neither_the_new_keys_nor_its_own(source, target, setting):
    target.shape_key_add(name="Basis")
    own = target.shape_key_add(name="Own")
    keyframe(own, "value", [(1, 0), (26, 1)])
    track, animation = push_down(own.id_data), own.id_data.animation_data
    keyframe(own, "value", [(1, 1), (26, 0.5)])
    track.is_solo, animation.use_nla, animation.action_influence = setting == "solo", setting != "NLA off", 0.3
    before = values(target, FRAMES)
    bpy.ops.dilo.copy_keys()
    np.testing.assert_allclose(values(target, FRAMES), np.c_[before, values(source, FRAMES)], atol=1e-5)


def test_drivers_read_the_target_s_own_keys_and_rig(source, target):
    add_rig(target).pose.bones["Jaw"].location.x = 0.25
    bpy.ops.dilo.copy_keys()
    source.data.shape_keys.animation_data_clear()
    keys_of(source)[BLINK].value = 0
    blink, follower, jaw = values(target, [5])[0, :3]
    assert (blink, follower, jaw) == pytest.approx((1, 0.5, 0.5))


@pytest.mark.parametrize("clash", [None, "replace", "rename"])
def test_a_taken_name_is_skipped_unless_the_user_says_otherwise(source, target, clash):
    target.shape_key_add(name="Basis")
    target.shape_key_add(name=BLINK).data[0].co.z += 1
    keys_of(target)[BLINK].value = 0
    keys_of(target)[BLINK].keyframe_insert("value", frame=1)
    own, action = shape(target, BLINK), target.data.shape_keys.animation_data.action
    if clash:
        bpy.context.scene.dilo.clash = clash
    bpy.ops.dilo.copy_keys()
    assert np.array_equal(shape(target, BLINK), own) == (clash != "replace")
    assert (f"{BLINK}.001" in keys_of(target)) == (clash == "rename")
    assert ("1 skipped" in status.progress.text) == (clash is None)
    assert action.users
    bpy.context.scene.frame_set(5)
    assert keys_of(target)[BLINK].value == (clash == "replace")
    assert keys_of(target)[NAMES[1]].value == pytest.approx(0.5 if clash else 0)


def test_replacing_twice_leaves_one_of_each_driver_and_strip(source, target):
    bpy.context.scene.dilo.clash = "replace"
    bpy.ops.dilo.copy_keys()
    actions = len(bpy.data.actions)
    bpy.ops.dilo.copy_keys()
    animation = target.data.shape_keys.animation_data
    assert (len(animation.drivers), len(animation.nla_tracks), len(curves_in(animation))) == (2, 1, 1)
    assert len(bpy.data.actions) == actions
    np.testing.assert_allclose(values(target, FRAMES), values(source, FRAMES), atol=1e-6)


def test_only_the_ticked_keys_go_within_the_mask_and_at_the_strength(target):
    settings, rest = bpy.context.scene.dilo, person(1).vertices
    bpy.ops.dilo.choose_keys(which="NONE")
    bpy.ops.dilo.choose_keys(which="ONE", key=JAW)
    target.vertex_groups.new(name="Left").add(np.flatnonzero(rest[:, 0] > 0).tolist(), 1, "REPLACE")
    settings.target_mask, settings.target_group, settings.strength, settings.softness = "GROUP", "Left", 0.5, 0
    bpy.ops.dilo.copy_keys()
    assert keys_of(target).keys() == ["Basis", JAW]
    moves, left = shape(target, JAW) - rest, rest[:, 0] > 0
    assert not moves[~left].any()
    assert moves[left, 2].sum() / person(1).actions[JAW][left, 2].sum() == pytest.approx(0.5, abs=0.1)


def test_a_key_s_own_vertex_group_and_the_source_s_selection_limit_it(source, target):
    x = person(0).vertices[:, 0]
    source.vertex_groups.new(name="Side").add(np.flatnonzero(x > -0.02).tolist(), 1, "REPLACE")
    keys_of(source)[JAW].vertex_group = "Side"
    source.data.vertices.foreach_set("select", x < 0.02)
    bpy.context.scene.dilo.source_mask = "SELECTION"
    bpy.ops.dilo.copy_keys()
    moves = (shape(target, JAW) - person(1).vertices)[person(1).skin]
    assert moves[:, 2].min() < -0.01
    assert not moves[np.abs(person(1).vertices[person(1).skin, 0]) > 0.05].any()


def test_add_expressions_keys_all_of_a_character_and_its_head_drives_the_rest(tmp_path):
    face, *_ = parts = add_parts("Ann", person(1))
    rig, boot = add_rig(face), add_mesh("Boot", 0.01 * np.eye(3) - (0, 0, 0.4), np.array([[0, 1, 2]]))
    face.vertex_groups.new(name="Jaw").add(range(len(face.data.vertices)), 1, "REPLACE")
    for obj in (*parts, boot):
        obj.parent = rig
    select(face)
    assert bpy.ops.dilo.add_expressions() == {"FINISHED"}
    names = sorted(person(1).actions)
    assert [key.value for key in keys_of(face)[1:]] == [0] * 52
    assert not boot.data.shape_keys

    rest = [shown(obj, [1])[0] for obj in parts]
    keys_of(face)[JAW].value = keys_of(face)["eyeLookInLeft"].value = 1
    _, teeth, left, right = (np.abs(shown(obj, [1])[0] - before).max() for obj, before in zip(parts, rest, strict=True))
    assert teeth > 0.015 and left > 0.004 and right < 1e-4

    labels = [obj.name for obj in parts]
    for path in (paths := [tmp_path / "ann.glb", tmp_path / "ann.fbx"]):
        export(parts, path, rigged=True, animated=False)
    for path in paths:
        loaded = {obj.name: obj for obj in load(path)}
        assert [keys_of(loaded[label]).keys()[1:] for label in labels] == [names] * 4
        assert loaded["Ann Head"].find_armature()


def test_keys_go_from_several_objects_to_loose_ones_that_are_selected_together():
    actor, teeth, *_ = add_parts("Cy", cy := person(0))
    mouth = ~(cy.skin | cy.eyeball("Left") | cy.eyeball("Right"))
    for obj, kept, names in ((actor, cy.skin, [JAW, "mouthPucker"]), (teeth, mouth, [JAW, "tongueOut"])):
        obj.shape_key_add(name="Basis")
        for key in (obj.shape_key_add(name=name, from_mix=False) for name in names):
            key_points(key).foreach_set("co", (shape(obj, "Basis") + cy.actions[key.name][kept]).ravel())
            key.value = 0
    teeth.parent = actor
    keyframe(keys_of(actor)[JAW], "value", [(1, 0), (5, 1)])
    face, own_teeth, *eyes = parts = add_parts("Ann", person(1))
    select(actor, teeth, *parts)
    bpy.ops.dilo.copy_keys()
    for obj in (face, own_teeth):
        assert keys_of(obj).keys()[1:] == [JAW, "mouthPucker", "tongueOut"]
        np.testing.assert_allclose(values(obj, [1, 5]), [[0, 0, 0], [1, 0, 0]])
    assert (shape(own_teeth, "tongueOut") - shape(own_teeth, "Basis"))[:, 1].min() < -0.01
    assert not any(obj.data.shape_keys for obj in eyes)


def test_a_face_s_animation_leaves_the_target_s_rig_and_transform_alone(source, target):
    add_rig(target)
    bpy.ops.dilo.transfer()
    assert "model 'face'" in status.progress.text
    assert target.modifiers[0].show_viewport
    assert target.animation_data is None
    assert person(1).eye_showing("Left", shown(target, [5])[0]) < 0.005


def test_a_failure_on_the_last_target_leaves_all_as_it_was(source, target, monkeypatch):
    head("Bo", 2).select_set(True)
    before, copy, calls = snapshot(), key_motion.KeyMotion.copy, []

    def fail_second(self):
        copy(self)
        calls.append(self)
        if len(calls) == 2:
            raise MemoryError

    monkeypatch.setattr(key_motion.KeyMotion, "copy", fail_second)
    with pytest.raises(RuntimeError, match="out of memory"):
        bpy.ops.dilo.copy_keys()
    assert snapshot() == before


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"target_mask": "GROUP", "target_group": "Nose"}, "'Ann' has no vertex group 'Nose'"),
        ({"target_mask": "GROUP"}, "Choose the mask's vertex group"),
        ({"model": "cat"}, "no model 'cat'"),
    ],
)
def test_a_wrong_setting_is_named(target, settings, message):
    for name, value in settings.items():
        setattr(bpy.context.scene.dilo, name, value)
    with pytest.raises(RuntimeError, match=message):
        bpy.ops.dilo.copy_keys()
