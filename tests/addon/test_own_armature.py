"""Actions on the armature that a target has, and sources that are a bare skeleton."""

import addon_utils
import bpy
import numpy as np
import pytest
from mathutils import Matrix

from blender_addon.scene.compat import assign_action, curves_in
from blender_addon.scene.files import import_objects
from scripts.demo.objects import add_mesh
from scripts.demo.puppet import puppet
from tests.key_scenes import linked
from tests.scene_state import curves, describe_scene, differences
from tests.scenes import add_half, add_performer, add_rigged, remove, select, shown, split, transfer
from tests.skeletons import add_rigify_human, rigify_name, write_bvh

pytestmark = pytest.mark.usefixtures("addon")
FIGURE, FRAMES = puppet(2), range(1, 6)
HEIGHT = np.ptp(FIGURE.vertices[:, 2])


@pytest.fixture(autouse=True)
def settings(addon):
    bpy.ops.wm.read_homefile(use_empty=True)
    bpy.context.scene.dilo.output = "OWN_ARMATURE"
    return bpy.context.scene.dilo


@pytest.fixture
def source():
    source = add_performer(FIGURE)
    knee = source.parent.pose.bones["LeftLeg"]
    for frame, knee.rotation_quaternion in ((1, (1, 0, 0, 0)), (5, (0.8, 0.6, 0, 0))):
        knee.keyframe_insert("rotation_quaternion", frame=frame)
    return source


def error(first, second):
    """The mean distance on the worst frame, as a share of the height."""
    return np.linalg.norm(first - second, axis=-1).mean(-1).max() / HEIGHT


def edit(rig, change):
    select(rig)
    bpy.ops.object.mode_set(mode="EDIT")
    change(rig.data.edit_bones)
    bpy.ops.object.mode_set(mode="OBJECT")


def with_odd_bones(rig):
    """Other rolls, rotation modes and rules of inheritance, and feet that hang from a root."""

    def change(bones):
        root = bones.new("Root")
        root.tail = (0, 0.3, 0)
        for number, bone in enumerate(bones):
            bone.roll, bone.tail = number, np.add(bone.head, (0.1 * np.sin(number), 0.1 * np.cos(number), 0.05))
        for name in ("Hips", "LeftFoot", "RightFoot"):
            bones[name].parent = root
        bones["Head"].use_inherit_rotation = bones["LeftFoot"].use_local_location = False

    edit(rig, change)
    rig.pose.bones["LeftLeg"].rotation_mode, rig.pose.bones["Hips"].rotation_mode = "ZXY", "AXIS_ANGLE"


def scaled(rig):
    """As it comes from an FBX file: in centimetres, with Y up."""
    world = Matrix.Rotation(np.pi / 2, 4, "X") @ Matrix.Scale(0.01, 4)
    rig.data.transform(world.inverted())
    rig.matrix_world, rig.children[0].matrix_parent_inverse = world, world.inverted()


def constrained(rig):
    """A leg in IK, a pose that is not keyed, and an object that its action moves."""
    reach = rig.pose.bones["LeftLeg"].constraints.new("IK")
    reach.target, reach.chain_count = linked("Goal", None), 2
    rig.pose.bones["Head"].scale = (2, 2, 2)
    for frame, rig.location.y in ((5, 3), (1, 0)):
        rig.keyframe_insert("location", frame=frame)


@pytest.mark.parametrize("change", [with_odd_bones, scaled, constrained])
def test_a_rig_moves_as_its_twin_does_and_remove_takes_that_back(source, change):
    target = add_rigged("Target", FIGURE)
    change(rig := target.parent)
    before, own = describe_scene(), {action: curves(action) for action in bpy.data.actions}
    modes = [bone.rotation_mode for bone in rig.pose.bones]
    transfer(source, target)
    assert error(shown(target, FRAMES), shown(source, FRAMES)) < 0.015
    assert target.parent == rig and len(target.modifiers) == 1 and not target.data.shape_keys
    assert all(curves(action) == each for action, each in own.items())
    assert modes == [bone.rotation_mode for bone in rig.pose.bones]
    transfer(source, target)
    rig.data.bones["LeftLeg"].name = "Shin"
    remove(target)
    rig.data.bones["Shin"].name = "LeftLeg"
    assert not differences(before, describe_scene())


def test_rigid_parts_on_bones_move_without_any_weights(source, settings):
    body = add_rigged("Target", FIGURE)
    rig, owners = body.parent, FIGURE.weights.argmax(1)
    bpy.data.objects.remove(body)
    parts = split("Part", FIGURE, [owners[FIGURE.faces[:, 0]] == bone for bone in range(len(FIGURE.bones))], rig)
    settings.output = "SHAPE_KEYS"
    transfer(source, rig)
    settings.output = "OWN_ARMATURE"
    transfer(source, rig)
    assert error(np.concatenate([shown(part, FRAMES) for part in parts], 1), shown(source, FRAMES)) < 0.015


def test_the_rig_buttons_armature_is_animated_and_outlasts_the_first_remove(source, settings):
    target = add_half("Target", FIGURE)
    before = describe_scene()
    select(target)
    bpy.ops.dilo.rig()
    rigged, settings.output = describe_scene(), "NEW_ARMATURE"
    transfer(source, target)
    assert error(shown(target, FRAMES).mean(1, keepdims=True), shown(source, FRAMES).mean(1, keepdims=True)) < 0.03
    remove(target)
    assert not differences(rigged, describe_scene())
    remove(target)
    assert not differences(before, describe_scene())


def test_rigifys_fk_controls_are_keyed(source, request):
    request.addfinalizer(lambda: addon_utils.disable("rigify", default_set=True))
    rig, target = add_rigify_human(FIGURE), add_mesh("Target", FIGURE.vertices, FIGURE.faces)
    for bone, weights in zip(FIGURE.bones, FIGURE.weights.T, strict=True):
        target.vertex_groups.new(name=rigify_name(bone)).add(np.flatnonzero(weights).tolist(), 1, "REPLACE")
    target.modifiers.new("Armature", "ARMATURE").object = rig
    transfer(source, target)
    assert error(shown(target, FRAMES), shown(source, FRAMES)) < 0.015
    keyed = {curve.data_path.split('"')[1] for curve in curves_in(rig.animation_data)}
    assert {"torso", "head", "upper_arm_fk.R", "shin_fk.L", "thigh_parent.L"} <= keyed
    assert not any(name.startswith(("DEF", "ORG", "MCH")) for name in keyed)
    remove(target)
    assert rig.pose.bones["thigh_parent.L"]["IK_FK"] == 0 and error(shown(target, FRAMES), FIGURE.vertices) < 1e-3


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda obj: setattr(obj.parent.scale, "x", 1.1), "scaled unevenly"),
        (lambda obj: obj.vertex_groups.clear(), "No bone of 'Target Rig' has weights"),
        (lambda obj: setattr(obj.modifiers[0], "show_viewport", False), "is off; switch it on"),
    ],
)
def test_a_rig_that_cannot_show_the_motion_is_refused(source, change, cause):
    change(target := add_rigged("Target", FIGURE))
    before = describe_scene()
    with pytest.raises(RuntimeError, match=cause):
        transfer(source, target)
    assert not differences(before, describe_scene())


@pytest.mark.parametrize("output", ["SHAPE_KEYS", "NEW_ARMATURE", "OWN_ARMATURE"])
def test_a_bvh_file_drives_every_output(tmp_path, settings, output):
    angles = {"LeftUpLeg": np.linspace(0, -70, 30), "LeftLeg": np.linspace(0, 60, 30)}
    (skeleton,) = import_objects(write_bvh(tmp_path / "kick.bvh", FIGURE, angles))
    target, settings.output = add_rigged("Target", FIGURE), output
    assign_action(rig := target.parent, None, None)
    for name, own in angles.items():
        rig.pose.bones[name].rotation_mode, rig.pose.bones[name].rotation_euler.x = "XYZ", np.radians(own[-1])
    truth = shown(target, [29])
    transfer(target, skeleton)
    assert error(shown(target, [29]), truth) < 0.015 and error(shown(target, [0]), FIGURE.vertices) < 0.015
