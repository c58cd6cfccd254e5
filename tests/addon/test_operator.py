"""The panel's operator in the bpy module, with a real backend process."""

from dataclasses import replace

import bpy
import numpy as np
import pytest
from mathutils import Euler

from blender_addon.scene.compat import curves_of, key_points, read_floats
from blender_addon.ui.status import status
from scripts.benchmark.error import pose_error
from scripts.benchmark.in_backend import transferred
from scripts.demo.objects import add_clip, add_mesh
from scripts.demo.puppet import puppet
from tests.scenes import add_rigged, select, shown, snapshot

pytestmark = pytest.mark.usefixtures("addon")
FRAMES = range(1, 29)


@pytest.fixture
def target(still):
    bpy.ops.wm.read_homefile(use_empty=True)
    return add_mesh("Puppet", still.vertices, still.faces)


@pytest.fixture(autouse=True)
def source(walker, target):
    source = add_clip("Walker", walker)
    select(source, target)
    bpy.context.scene.dilo.keying = "PER_FRAME"
    return source


def transferred_part(clip, target, start, stop):
    return transferred(replace(clip, vertices=clip.vertices[start:stop]), target).vertices


def test_the_selected_mesh_animates_the_active_one_on_its_own_frames(target, walked):
    bpy.context.scene.frame_set(7)
    assert bpy.ops.dilo.transfer() == {"FINISHED"}
    assert bpy.context.scene.frame_current == 7
    assert status.progress.text.startswith("28 frames onto 'Puppet'")
    assert target.data.shape_keys.key_blocks.keys() == ["Basis", *(f"DiLO_{frame:04}" for frame in FRAMES)]
    np.testing.assert_allclose(shown(target, FRAMES), walked.vertices, atol=1e-3)


def test_the_object_carries_the_travel_and_keys_blend_linearly(target, walked):
    bpy.ops.dilo.transfer()
    first, quarter, second = shown(target, [4, 4.25, 5])
    np.testing.assert_allclose(quarter, 0.75 * first + 0.25 * second, atol=5e-4)
    bpy.context.scene.frame_set(28)
    assert target.location.y == pytest.approx(walked.root[-1, 1, 3], abs=0.01)
    assert target.location.y < -0.9


def test_fields_and_a_custom_range_override_the_selection(source, target, walker, still):
    select(None, None)
    settings = bpy.context.scene.dilo
    settings.source, settings.target = source, target
    settings.frames, settings.frame_start, settings.frame_end = "RANGE", 10, 12
    bpy.ops.dilo.transfer()
    assert len(target.data.shape_keys.key_blocks) == 4
    np.testing.assert_allclose(shown(target, [10, 11, 12]), transferred_part(walker, still, 9, 12), atol=1e-3)


def test_an_armature_and_modifiers_are_read_as_evaluated_and_a_rigged_target_is_not_posed_twice():
    source, target = add_rigged("Source", puppet(2)), add_rigged("Target", puppet(2))
    source.modifiers.new("Smooth", "SUBSURF").levels = 1
    wanted = shown(target, range(1, 6))
    select(source, target)
    bpy.ops.dilo.transfer()
    assert pose_error(shown(target, range(1, 6)), wanted) < 0.1 * pose_error(wanted[:1], wanted)


def test_a_parented_turned_and_scaled_target_walks_from_where_it_stands(target, truth):
    parent = bpy.data.objects.new("Parent", None)
    bpy.context.scene.collection.objects.link(parent)
    parent.location, parent.scale = (3, 1, 0.5), (0.5, 0.5, 0.5)
    target.parent, target.rotation_euler, target.scale = parent, Euler((0, 0, 2.0)), (3, 3, 3)
    bpy.context.view_layer.update()
    world = np.array(target.matrix_world)
    bpy.ops.dilo.transfer()
    assert np.linalg.norm(shown(target, FRAMES) - truth @ world[:3, :3].T - world[:3, 3], axis=-1).mean() < 0.1


def test_uvs_materials_and_existing_keys_with_their_animation_stay(target, still):
    uvs = np.random.default_rng(0).random(2 * len(target.data.loops), np.float32)
    target.data.uv_layers.new().data.foreach_set("uv", uvs)
    target.shape_key_add(name="Basis")
    own = target.shape_key_add(name='Grin "wide"')
    own.data[0].co.x += 0.01
    own.keyframe_insert("value", frame=2)
    points = read_floats(key_points(own), "co")
    bpy.ops.dilo.transfer()
    keys = target.data.shape_keys
    np.testing.assert_array_equal(read_floats(key_points(keys.key_blocks['Grin "wide"']), "co"), points)
    np.testing.assert_array_equal(read_floats(target.data.vertices, "co"), still.vertices)
    np.testing.assert_array_equal(np.ravel([corner.uv[:] for corner in target.data.uv_layers[0].data]), uvs)
    assert curves_of(keys).find(own.path_from_id("value"))
    assert target.data.materials.keys() == ["Puppet"]


def test_a_second_transfer_replaces_the_first(target, walker, still):
    bpy.ops.dilo.transfer()
    bpy.context.scene.frame_set(20)
    settings = bpy.context.scene.dilo
    settings.frames, settings.frame_start, settings.frame_end = "RANGE", 2, 4
    bpy.ops.dilo.transfer()
    assert target.data.shape_keys.key_blocks.keys() == ["Basis", "DiLO_0001", "DiLO_0002", "DiLO_0003"]
    assert len([action for action in bpy.data.actions if "DiLO" in action.name]) == 2
    np.testing.assert_allclose(shown(target, [2, 3, 4]), transferred_part(walker, still, 1, 4), atol=1e-3)


def test_another_object_on_the_same_mesh_stays_still(target):
    twin = bpy.data.objects.new("Twin", target.data)
    bpy.ops.dilo.transfer()
    assert target.data.shape_keys and not twin.data.shape_keys


def test_one_undo_takes_the_whole_transfer_back():
    bpy.ops.ed.undo_push()
    assert bpy.ops.dilo.transfer("EXEC_DEFAULT", True) == {"FINISHED"}
    assert bpy.data.objects["Puppet"].data.shape_keys
    bpy.ops.ed.undo()
    target = bpy.data.objects["Puppet"]
    assert not target.data.shape_keys and not target.animation_data


def assert_fails_and_changes_nothing(cause):
    before = snapshot()
    with pytest.raises(RuntimeError, match=cause):
        bpy.ops.dilo.transfer()
    assert cause in status.error
    assert snapshot() == before


def test_a_mesh_that_fits_no_model_is_refused(source):
    bpy.ops.mesh.primitive_cube_add()
    select(source, bpy.context.object)
    bpy.context.scene.dilo.model = "body"
    assert_fails_and_changes_nothing("'Cube' does not fit the 'body' model")


def test_a_missing_selection_is_explained(target):
    select(None, target)
    assert_fails_and_changes_nothing("Select the animated mesh")


def test_a_source_that_changes_topology_is_refused(source):
    source.modifiers.new("Build", "BUILD").frame_start = -60
    assert_fails_and_changes_nothing("turn off modifiers that rebuild the mesh")
