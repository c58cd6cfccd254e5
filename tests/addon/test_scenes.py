"""Characters as artists have them: of many objects, with props, modifiers and odd transforms."""

import bpy
import numpy as np
import pytest
from mathutils import Matrix
from scipy.spatial import KDTree

from blender_addon.scene.characters import PROP, props_among
from blender_addon.scene.objects import triangles
from scripts.benchmark.error import pose_error
from scripts.demo.objects import add_mesh
from scripts.demo.puppet import puppet
from tests.key_scenes import linked
from tests.scenes import add_half, add_performer, add_rigged, add_stick, select, shown, snapshot, split, transfer

pytestmark = pytest.mark.usefixtures("addon")
FRAMES = range(1, 6)
FIGURE = puppet(2)
# The default tolerance of compact keys, and a little for rounding.
NEAR = 0.006


@pytest.fixture(autouse=True)
def source():
    bpy.ops.wm.read_homefile(use_empty=True)
    return add_performer(FIGURE)


@pytest.fixture
def plain(source):
    """What a plain mesh makes of the source: a wave, while the rig's object turns and travels."""
    target = add_mesh("Plain", FIGURE.vertices, FIGURE.faces)
    transfer(source, target)
    vertices = shown(target, FRAMES)
    assert pose_error(vertices, shown(source, FRAMES)) < 0.01
    bpy.data.batch_remove([target, target.data])
    bpy.context.scene.frame_set(1)
    return vertices


def assert_like(objects, wanted, within=NEAR):
    """Whatever the order of the vertices."""
    for frame, truth in zip(FRAMES, wanted, strict=True):
        vertices = np.concatenate([shown(obj, [frame])[0] for obj in objects])
        assert KDTree(truth).query(vertices)[0].max() < within
        assert KDTree(vertices).query(truth)[0].max() < within


def assert_removal_restores(before, *objects):
    bpy.context.scene.frame_set(1)
    select(*objects)
    assert bpy.ops.dilo.remove() == {"FINISHED"}
    assert snapshot()[0] == before[0]
    assert not [action.name for action in bpy.data.actions if "DiLO" in action.name]


def test_collections_are_one_character_each_and_seams_between_objects_stay_shut(source, plain):
    settings, halves = bpy.context.scene.dilo, FIGURE.vertices[FIGURE.faces].mean(1)[:, 0] > 0.3
    parts = split("Target", FIGURE, [halves, ~halves])
    parts[0].parent = parts[1]
    for side, objects in (("source", [source]), ("target", parts)):
        setattr(settings, f"{side}_is_collection", True)
        setattr(settings, f"{side}_collection", collection := bpy.data.collections.new(side))
        for obj in objects:
            collection.objects.link(obj)
    seam = np.argwhere((shown(parts[0], [1])[0][:, None] == shown(parts[1], [1])[0]).all(2))
    transfer()
    assert_like(parts, plain, 0.02)
    assert len(seam) > 5
    np.testing.assert_allclose(*(shown(obj, FRAMES)[:, seam[:, at]] for at, obj in enumerate(parts)), atol=1e-5)


def test_targets_that_share_a_mesh_are_done_at_once_each_where_it_stands_and_share_it_again(source, plain):
    targets = [first := add_mesh("A", FIGURE.vertices, FIGURE.faces), linked("B", first.data)]
    targets[1].location.x = 3
    before = snapshot()
    for _ in range(2):
        transfer(targets[0], source, targets[1])
    assert_like(targets[:1], plain)
    assert_like(targets[1:], plain + np.array([3, 0, 0]))
    assert_removal_restores(before, *targets)


@pytest.mark.parametrize("scale", [(-1, 1, 1), (0.5, 2, 1.5), (-2, -1, 3)])
@pytest.mark.parametrize("holder", ["object", "parent"])
def test_unapplied_scale_makes_no_difference(source, plain, scale, holder):
    world = Matrix.LocRotScale((0.2, 0, 0.1), Matrix.Rotation(0.7, 3, "X"), scale)
    inverse = np.array(world.inverted())
    target = add_mesh("Target", FIGURE.vertices @ inverse[:3, :3].T + inverse[:3, 3], FIGURE.faces)
    scaled = target if holder == "object" else linked("Parent", None)
    scaled.location, scaled.rotation_euler.x, scaled.scale = world.translation, 0.7, scale
    target.parent = None if holder == "object" else scaled
    bpy.context.view_layer.update()
    before = snapshot()
    transfer(source, target)
    assert_like([target], plain, 0.02)
    assert_removal_restores(before, target)


def test_the_target_s_own_motion_and_its_parent_s_are_not_added(source, plain):
    target = add_rigged("Target", FIGURE)
    for mover in (target, target.parent):
        for frame, mover.location in ((1, (0, 0, 0)), (5, (1, 1, 1))):
            mover.keyframe_insert("location", frame=frame)
    target.keyframe_insert("hide_render", frame=1)
    own = shown(target, FRAMES)
    bpy.context.scene.frame_set(1)
    transfer(source, target)
    assert_like([target], plain)
    transfer(source, target)
    assert_like([target], plain)
    bpy.ops.dilo.remove()
    np.testing.assert_allclose(shown(target, FRAMES), own, atol=1e-6)


def test_props_stay_rigid_in_the_hand_on_either_side(source, plain):
    target, tip = add_rigged("Target", FIGURE), (-0.78, -1.2, 1.23)
    wanted, sword = (add_stick("Sword", (-0.78, 0, 1.23), tip, obj.parent, "RightHand") for obj in (source, target))
    bpy.context.scene.frame_set(3)
    transfer(source, target)
    assert_like([target], plain)
    assert not sword.data.shape_keys
    assert np.linalg.norm(shown(sword, FRAMES) - shown(wanted, FRAMES), axis=2).max() < 0.12
    bpy.ops.dilo.remove()
    assert (sword.parent_type, sword.parent_bone) == ("BONE", "RightHand")


def test_eyes_and_a_separate_head_on_bones_are_no_props(source):
    ends = {
        "Eye": ((0, -0.1, 1.5), (0, -0.12, 1.5)),
        "Top": ((0, 0, 1.6), (0, 0, 1.9)),
        "Lance": ((0, 0, 1), (0, 1, 1)),
    }
    riders = [add_stick(name, *each, source.parent, "Head") for name, each in ends.items()]
    assert props_among([source, *riders]) == {"Lance"}


def test_a_linked_source_plays_its_actions(source, plain, tmp_path):
    bpy.data.libraries.write(library := str(tmp_path / "library.blend"), {source, *bpy.data.actions})
    bpy.ops.wm.read_homefile(use_empty=True)
    with bpy.data.libraries.load(library, link=True) as (offered, loaded):
        loaded.objects, loaded.actions = offered.objects, offered.actions
    for obj in loaded.objects:
        bpy.context.scene.collection.objects.link(obj)
    bpy.context.scene.dilo.frames = "ACTIONS"
    bpy.context.scene.dilo.actions.add().name = "Wave"
    transfer(loaded.objects[0], target := add_mesh("Target", FIGURE.vertices, FIGURE.faces))
    assert_like([target], plain)


def test_an_object_marked_as_a_prop_goes_with_what_it_touches(source):
    target, ends = add_mesh("Target", FIGURE.vertices, FIGURE.faces), ((-0.78, 0, 1.23), (-0.78, -1.2, 1.23))
    wanted, sword = add_stick("Own", *ends, source.parent, "RightHand"), add_stick("Sword", *ends, target)
    sword[PROP] = True
    transfer(source, target)
    assert np.linalg.norm(shown(sword, FRAMES) - shown(wanted, FRAMES), axis=2).max() < 0.12


def test_rigid_parts_on_bones_serve_as_source_and_as_target(source, plain):
    owners = FIGURE.weights.argmax(1)[FIGURE.faces[:, 0]]
    robots = []
    for rig in (source.parent, add_rigged("Target", FIGURE).parent):
        bpy.data.objects.remove(rig.children[0])
        robots.append(split(rig.name, FIGURE, [owners == bone for bone in range(len(FIGURE.bones))], rig))
    bpy.context.scene.frame_set(4)
    transfer(robots[0][0], robots[1][3])
    assert_like(robots[1], plain, 0.03)


def test_a_mirrored_subdivided_target_waves_one_arm_keeps_its_keys_and_gets_its_half_back(source, plain):
    target = add_half("Target", FIGURE)
    target.vertex_groups.new(name="Arm.L").add([0], 1, "REPLACE")
    target.vertex_groups.new(name="Arm.R")
    target.shape_key_add(name="Basis")
    target.shape_key_add(name="Bump").data[0].co.z += 0.01
    target.data.shape_keys.key_blocks["Bump"].value = 0
    target.data.shape_keys.key_blocks["Bump"].keyframe_insert("value", frame=1)
    smooth, half = target.modifiers.new("Smooth", "SUBSURF"), target.data
    smooth.levels, before = 1, snapshot()
    for _ in range(2):
        transfer(source, target)
        assert smooth.show_viewport
        assert_like([target], plain, 0.06)
    basis, bump = (np.array([point.co for point in key.data]) for key in target.data.shape_keys.key_blocks[:2])
    assert (bump != basis).any(1).sum() == 2
    assert sorted(each.group for vertex in target.data.vertices for each in vertex.groups) == [0, 1]
    assert target.data.materials.keys() == half.materials.keys()
    assert_removal_restores(before, target)
    assert target.data == half


def test_work_on_the_mirrored_copy_outlives_the_removal(source):
    transfer(source, target := add_half("Target", FIGURE))
    count = len(triangles(target.data))
    target.data.uv_layers.new(name="Later")
    bpy.ops.dilo.remove()
    assert target.data.uv_layers.keys() == ["Later"]
    assert len(triangles(target.evaluated_get(bpy.context.evaluated_depsgraph_get()).data)) == count


def test_a_mirrored_source_is_read_whole(source, plain):
    half = add_half("Half", FIGURE)
    half.parent = source.parent
    for frame, half.location in ((1, (0, 0, 0)), (5, (0, 0, 1))):
        half.keyframe_insert("location", frame=frame)
    bpy.data.objects.remove(source)
    transfer(half, target := add_mesh("Target", FIGURE.vertices, FIGURE.faces))
    assert_like([target], shown(half, FRAMES), 0.06)


def test_edit_mode_is_left_with_its_edits(source, plain):
    select(source, target := add_mesh("Target", FIGURE.vertices - (2, 0, 0), FIGURE.faces))
    source.select_set(False)
    bpy.context.scene.dilo.source = source
    bpy.ops.object.mode_set(mode="EDIT")
    bpy.ops.mesh.select_all(action="SELECT")
    bpy.ops.transform.translate(value=(2, 0, 0))
    assert bpy.ops.dilo.transfer() == {"FINISHED"}
    assert_like([target], plain)


@pytest.mark.parametrize("kind", ["mesh", "override"])
def test_linked_data_is_animated_and_stays_so_in_the_saved_file(source, plain, kind, tmp_path):
    original, library = add_mesh("Target", FIGURE.vertices, FIGURE.faces), str(tmp_path / "library.blend")
    bpy.data.libraries.write(library, {original})
    bpy.data.batch_remove([original, original.data])
    with bpy.data.libraries.load(library, link=True) as (_, loaded):
        loaded.objects = ["Target"]
    bpy.context.scene.collection.objects.link(foreign := loaded.objects[0])
    with pytest.raises(RuntimeError, match="Library Override"):
        transfer(source, foreign)
    bpy.context.scene.collection.objects.unlink(foreign)
    target = foreign.override_create() if kind == "override" else bpy.data.objects.new("Target", foreign.data)
    bpy.context.scene.collection.objects.link(target)
    transfer(source, target)
    bpy.ops.wm.save_as_mainfile(filepath=str(tmp_path / "shot.blend"))
    bpy.ops.wm.open_mainfile(filepath=str(tmp_path / "shot.blend"))
    assert_like([target := bpy.context.scene.objects["Target"]], plain)
    bpy.ops.dilo.remove()
    assert target.data.library
    assert_like([target], [FIGURE.vertices] * len(FRAMES), 1e-5)
