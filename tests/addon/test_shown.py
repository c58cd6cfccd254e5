"""What Blender shows is the result, whatever else the scene does to the target."""

from itertools import pairwise

import bpy
import numpy as np
import pytest
from scipy.spatial import KDTree

from blender_addon.client.client import finished
from blender_addon.scene.characters import alone
from blender_addon.scene.objects import evaluated
from blender_addon.scene.read.source import Source
from blender_addon.scene.request import Take
from scripts.demo.objects import add_mesh
from scripts.demo.puppet import puppet
from tests.key_scenes import keyframe, linked
from tests.scene_state import describe_scene, differences
from tests.scenes import (
    add_half,
    add_performer,
    add_rigged,
    add_stick,
    choose_actions,
    drive,
    hang,
    push_down,
    remove,
    save_and_reopen,
    shown,
    transfer,
)

pytestmark = pytest.mark.usefixtures("addon")
FIGURE, FRAMES = puppet(2), range(1, 6)
HAND = ((-0.78, 0, 1.23), (-0.78, -0.6, 1.23))
AWAY = [(1, (0, 0, 0)), (5, (1, 2, 3))]
COLOURS = [(1, (1, 0, 0, 1)), (5, (0, 0, 1, 1))]


def new_source():
    bpy.ops.wm.read_homefile(use_empty=True)
    return add_performer(FIGURE)


def new_target():
    return add_mesh("Target", FIGURE.vertices, FIGURE.faces)


@pytest.fixture(scope="module")
def plain(addon):
    """What a plain mesh shows after a transfer."""
    transfer(new_source(), target := new_target())
    return shown(target, FRAMES)


@pytest.fixture
def source(plain):
    return new_source()


def constraint(obj, kind="COPY_TRANSFORMS"):
    (added := obj.constraints.new(kind)).target = linked("Marker", None)
    return added


def moving_constraint(obj):
    keyframe(constraint(obj, "CHILD_OF").target, "location", AWAY)


def keyed_constraint(obj):
    keyframe(constraint(obj), "enabled", [(1, False), (3, True)])
    push_down(obj)


def drivers(obj):
    drive(obj, "location", "frame - 1", 0)
    drive(obj, "delta_location", "frame - 1", 2)


def deltas_on_a_strip(obj):
    keyframe(obj, "delta_location", AWAY)
    push_down(obj)


def driven_modifier(obj):
    drive(obj.modifiers.new("Wave", "WAVE"), "show_viewport", "1")


def with_strip_and_action(obj):
    """Give the object and its shape keys a strip and an active action each, and return their animation data."""
    obj.shape_key_add(name="Basis")
    key = obj.shape_key_add(name="Still")
    for block, owner, path, points in ((key.id_data, key, "value", [(1, 0), (5, 1)]), (obj, obj, "color", COLOURS)):
        keyframe(owner, path, points)
        push_down(block)
        keyframe(owner, path, [(frame, value) for (frame, _), (_, value) in zip(points, points[::-1], strict=True)])
        block.animation_data.action = block.animation_data.action.copy()
    return obj.animation_data, key.id_data.animation_data


def solo_tracks(obj):
    for animation in with_strip_and_action(obj):
        animation.nla_tracks[0].is_solo = True


def influence(obj):
    for animation in with_strip_and_action(obj):
        animation.action_influence = 0.4


def additive(obj):
    for animation in with_strip_and_action(obj):
        animation.action_blend_type = "ADD"


def nla_off(obj):
    for animation in with_strip_and_action(obj):
        animation.use_nla, animation.action_blend_type = False, "ADD"


def tweaked_slow_strip(obj):
    keyframe(obj, "color", COLOURS)
    track = push_down(obj)
    track.strips[0].scale, track.strips[0].select, obj.animation_data.nla_tracks.active = 2, True, track
    obj.animation_data.use_tweak_mode = True


def rigid_body(obj):
    with bpy.context.temp_override(object=obj, active_object=obj):
        bpy.ops.rigidbody.object_add()


OBSTACLES = [constraint, moving_constraint, keyed_constraint, drivers, deltas_on_a_strip, driven_modifier]
OBSTACLES += [solo_tracks, influence, additive, nla_off, tweaked_slow_strip, rigid_body]


def own_animation(obj):
    keys = obj.data.shape_keys and obj.data.shape_keys.key_blocks.get("Still")
    return [bpy.context.scene.frame_set(frame) or [*obj.color, keys.value if keys else 0] for frame in FRAMES]


@pytest.mark.parametrize("as_strip", [False, True])
@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_the_result_plays_as_on_a_plain_mesh_and_all_else_as_before(source, plain, obstacle, as_strip):
    obstacle(target := new_target())
    own, before = own_animation(target), shown(target, FRAMES)
    if as_strip:
        choose_actions("Wave")
    transfer(source, target)
    np.testing.assert_allclose(shown(target, FRAMES), plain, atol=1e-3)
    np.testing.assert_allclose(own_animation(target), own, atol=1e-5)
    remove(target)
    np.testing.assert_allclose(shown(target, FRAMES), before, atol=1e-5)


def test_a_constrained_target_starts_where_the_constraint_holds_it_each_time(source, plain):
    constraint(target := new_target(), "COPY_LOCATION").target.location = (3, 0, 0)
    for _ in range(2):
        transfer(source, target)
        np.testing.assert_allclose(shown(target, FRAMES), plain + np.array([3, 0, 0]), atol=2e-3)


def test_an_animated_empty_between_two_parts_does_not_move_the_lower_one(source):
    target, wanted = new_target(), add_stick("Own", *HAND, source.parent, "RightHand")
    hang(pivot := linked("Pivot", None), target)
    keyframe(pivot, "location", AWAY)
    (sword := add_stick("Sword", *HAND, pivot))["dilo_prop"] = True
    transfer(source, target)
    assert np.abs(shown(sword, FRAMES) - shown(wanted, FRAMES)).max() < 0.1
    remove(target)
    assert sword.parent == pivot


@pytest.mark.parametrize("frames", ["ALL", "RANGE", "POSE"])
def test_under_time_stretching_the_target_keeps_time_with_the_source(source, frames):
    scene, target, results = bpy.context.scene, new_target(), []
    for stretch in (1, 0.5, 2):
        scene.render.frame_map_new = int(100 * stretch)
        scene.dilo.frames, scene.dilo.frame_start, scene.dilo.frame_end = frames, int(2 * stretch), int(4 * stretch)
        scene.frame_set(int(4 * stretch))
        transfer(source, target)
        results.append(shown(target, np.array(FRAMES) * stretch))
    np.testing.assert_allclose(results[1:], [results[0]] * 2, atol=1e-3)


def test_a_result_that_would_not_show_is_rolled_back_and_the_cause_named(source):
    target = new_target()
    hang(target, holder := linked("Holder", None))
    read = drive(holder, "location", "var * frame", 0).driver.variables.new().targets[0]
    read.id, read.data_path = target, "location[1]"
    before = describe_scene()
    with pytest.raises(RuntimeError, match=r"'Target' would not show the result .* driver on location of 'Holder'"):
        transfer(source, target)
    bpy.context.scene.frame_set(2)  # The driver is in a dependency cycle, and so lags by a frame.
    assert not differences(describe_scene(), before)


def pull_seam(obj, by):
    """Add a shape key that takes the belly's seam off the mirror's plane, and return it."""
    obj.shape_key_add(name="Basis")
    key = obj.shape_key_add(name="Belly")
    seam = [point for point in key.data if abs(point.co.x) < 1e-6 and 0.9 < point.co.z < 1.3]
    for point in seam:
        point.co.x, point.co.y = by, point.co.y - 0.002
    assert seam
    return key


def assert_like(obj, wanted):
    for points, truth in zip(shown(obj, FRAMES), wanted, strict=True):
        assert max(KDTree(truth).query(points)[0].max(), KDTree(points).query(truth)[0].max()) < 0.03


@pytest.mark.parametrize(("value", "by", "bisect"), [(0, 0.003, False), (1, 0.003, False), (1, -0.003, True)])
def test_a_target_whose_key_opens_its_seam_is_animated_shut_and_can_be_saved(
    source, plain, value, by, bisect, tmp_path
):
    target = add_half("Target", FIGURE)
    target.modifiers[0].use_bisect_axis[0] = bisect
    count = len(evaluated(target).data.vertices)
    pull_seam(target, by).value = value
    transfer(source, target)
    save_and_reopen(tmp_path / "shot.blend")
    target = bpy.data.objects["Target"]
    assert_like(target, plain)
    keys = target.data.shape_keys.key_blocks
    moves = np.array([one.co - other.co for one, other in zip(keys["Belly"].data, keys["Basis"].data, strict=True)])
    assert (len(moves), len(bpy.data.shape_keys)) == (count, 2)
    np.testing.assert_allclose([np.abs(moves[:, 0]).max(), moves[:, 1].min()], [0, -0.002], atol=1e-6)
    remove(target)
    assert len(target.data.vertices) < count


def test_a_source_whose_seam_opens_as_it_moves_is_read_shut(source):
    half = add_half("Half", FIGURE)
    keyframe(pull_seam(half, 0.003), "value", [(1, 0), (5, 1)])
    keyframe(half, "location", AWAY)
    bpy.context.scene.dilo.frames, bpy.context.scene.dilo.frame_end = "RANGE", 30
    transfer(half, target := new_target())
    assert_like(target, carried_points(half, FIGURE.vertices))
    assert half.modifiers[0].use_mirror_merge


def test_a_subdivided_seam_is_read_as_if_it_had_stayed_on_the_plane(source):
    frames = []
    for by in (0, 0.003):
        grid = np.array([(x, 0, z) for z in np.linspace(0.8, 1.4, 7) for x in (0, 0.1, 0.2)])
        quads = np.array([(at, at + 1, at + 4, at + 3) for at in range(17) if at % 3 < 2])
        half = add_mesh("Half", grid, quads)
        half.modifiers.new("Mirror", "MIRROR")
        half.modifiers.new("Smooth", "SUBSURF")
        keyframe(pull_seam(half, by), "value", [(1, 0), (5, 1)])
        frames.append(finished(Source(alone(half), [Take(FRAMES)]).read(slice(None))))
    np.testing.assert_allclose(*frames, atol=0.003)
    np.testing.assert_allclose(frames[1][:, frames[0][0, :, 0] == 0, 0], 0, atol=1e-6)


def test_the_keys_of_a_source_whose_seam_opens_are_transferred(source):
    pull_seam(half := add_half("Half", FIGURE), 0.003).value = 0
    settings = bpy.context.scene.dilo
    settings.source, settings.target, settings.model = half, new_target(), "none"
    bpy.ops.dilo.copy_keys()
    basis, belly = (np.array([each.co for each in key.data]) for key in settings.target.data.shape_keys.key_blocks)
    np.testing.assert_allclose((belly - basis).min(0), (0, -0.002, 0), atol=5e-4)


def add_strand(kind, points):
    if kind == "hair":
        data = bpy.data.hair_curves.new("Strand")
        data.add_curves([len(points)])
        data.attributes["position"].data.foreach_set("vector", np.ravel(points))
    else:
        spline = (data := bpy.data.curves.new("Strand", "CURVE")).splines.new("POLY")
        spline.points.add(len(points) - 1)
        spline.points.foreach_set("co", np.c_[points, np.ones(len(points))].ravel())
    return linked("Strand", data)


def carried_points(obj, points):
    matrices = [bpy.context.scene.frame_set(frame) or np.array(obj.matrix_world) for frame in FRAMES]
    return np.array([np.array(points) @ each[:3, :3].T + each[:3, 3] for each in matrices])


@pytest.mark.parametrize("parent", ["mesh", "rig", "bone"])
@pytest.mark.parametrize("kind", ["curve", "hair"])
def test_curves_and_hair_come_along_and_go_back(source, kind, parent):
    target, wanted = add_rigged("Target", FIGURE), add_stick("Own", *HAND, source.parent, "RightHand")
    hang(
        strand := add_strand(kind, HAND),
        *{"mesh": [target], "rig": [target.parent]}.get(parent, [target.parent, "RightHand"]),
    )
    before = describe_scene()
    for _ in range(2):
        transfer(source, target)
        assert np.abs(carried_points(strand, HAND) - shown(wanted, FRAMES)[:, [0, 3]]).max() < 0.1
    remove(target)
    assert not differences(describe_scene(), before)


@pytest.mark.parametrize("is_child", [True, False])
def test_hair_that_its_surface_deforms_is_not_moved_twice(source, is_child):
    target, vertex = new_target(), int(FIGURE.vertices[:, 0].argmin())
    hair = add_strand("hair", [FIGURE.vertices[vertex]] * 2)
    corners = np.array([loop.vertex_index for loop in target.data.loops])
    uvs = np.full((len(corners), 2), 2.0)
    face = target.data.polygons[int(np.flatnonzero(corners == vertex)[0]) // 3]
    uvs[list(face.loop_indices)] = np.roll([(0, 0), (1, 0), (0, 1)], list(face.vertices).index(vertex), 0)
    target.data.uv_layers.new(name="UV").data.foreach_set("uv", uvs.ravel())
    hair.data.attributes.new("surface_uv_coordinate", "FLOAT2", "CURVE").data[0].vector = (0.01, 0.01)
    hair.data.surface, hair.data.surface_uv_map, target.add_rest_position_attribute = target, "UV", True
    hair.parent = target if is_child else None
    tree = hair.modifiers.new("Deform", "NODES").node_group = bpy.data.node_groups.new("Deform", "GeometryNodeTree")
    for side in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=side, socket_type="NodeSocketGeometry")
    nodes = [
        tree.nodes.new(each) for each in ("NodeGroupInput", "GeometryNodeDeformCurvesOnSurface", "NodeGroupOutput")
    ]
    for one, other in pairwise(nodes):
        tree.links.new(one.outputs[0], other.inputs[0])
    transfer(source, target)
    skin, deformed = shown(target, [5])[0, vertex], evaluated(hair)
    np.testing.assert_allclose(deformed.matrix_world @ deformed.data.points[0].position, skin, atol=0.005)
