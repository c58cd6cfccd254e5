"""A seeded property test: a transfer, edits and Remove leave the file that the edits alone would have made."""

import random
from itertools import product

import bpy
import numpy as np
import pytest

from blender_addon.scene.compat import curves_in, key_positions
from blender_addon.scene.objects import shape_keys
from blender_addon.scene.ownership.provenance import GROUP
from blender_addon.scene.ownership.rigs import MODIFIER
from scripts.demo.objects import add_mesh
from scripts.demo.puppet import puppet
from tests.key_scenes import keyframe, linked
from tests.scene_state import curves, describe_scene, differences
from tests.scenes import (
    add_half,
    add_performer,
    add_rigged,
    add_stick,
    choose_actions,
    drive,
    push_down,
    remove,
    save_and_reopen,
    transfer,
)

pytestmark = pytest.mark.usefixtures("addon")
FIGURE = puppet(2)
SEEDS = range(24)


def named(name):
    return bpy.data.objects[name]


def build(rng):
    """A source, and a target with a random choice of all that a transfer must make way for."""
    bpy.ops.wm.read_homefile(use_empty=True)
    add_performer(FIGURE)
    kind = rng.choice(["plain", "rigged", "mirrored", "shared"])
    if kind == "rigged":
        obj = add_rigged("Target", FIGURE)
        add_stick("Sword", (-0.78, 0, 1.23), (-0.78, -1, 1.23), obj.parent, "RightHand")
    else:
        obj = add_half("Target", FIGURE) if kind == "mirrored" else add_mesh("Target", FIGURE.vertices, FIGURE.faces)
    if kind == "shared":
        linked("Twin", obj.data)
    obj.rotation_mode = rng.choice(["XYZ", "ZXY", "QUATERNION", "AXIS_ANGLE"])
    blocks = [obj]
    if rng.random() < 0.5:
        obj.shape_key_add(name="Basis")
        key = obj.shape_key_add(name=rng.choice(["Smile", "DiLO_0001"]))
        key.data[0].co.z += 0.002
        keyframe(key, "value", [(1, 0), (5, 1)])
        obj.data.shape_keys.animation_data.action.name = "Face"
        blocks.append(obj.data.shape_keys)
    for number in range(rng.randrange(3)):
        for path in rng.sample(["location", "delta_location", "color"], rng.randint(1, 2)):
            size = len(getattr(obj, path))
            keyframe(obj, path, [(1, [0] * size), (5, [rng.random()] * size)])
        if number == 0 and rng.random() < 0.7:
            obj.animation_data.action.name = "Stroll"
            track = push_down(obj)
            track.mute, track.is_solo = rng.random() < 0.3, rng.random() < 0.3
    for animation in (block.animation_data for block in blocks if block.animation_data):
        animation.use_nla, animation.action_influence = rng.random() < 0.7, rng.choice([1, 0.5])
        animation.action_blend_type = rng.choice(["REPLACE", "COMBINE"])
    for _ in range(rng.randrange(3)):
        wave = obj.modifiers.new("Wave", "WAVE")
        wave.show_viewport, wave.show_render = rng.random() < 0.7, rng.random() < 0.7
    for _ in range(rng.randrange(3)):
        constraint = obj.constraints.new("COPY_LOCATION")
        constraint.target, constraint.mute = linked("Marker", None), rng.random() < 0.3
    if rng.random() < 0.3:
        drive(obj, "location", "(frame - 1) / 9", 1)
    if rng.random() < 0.5:
        choose_actions("Wave", "Kick")
        bpy.context.scene.dilo.layout = rng.choice(["STRIPS", "ACTIONS"])
    bpy.context.scene.frame_set(rng.randint(1, 5))
    return kind


def rename_items(obj):
    tracks = [each for each in obj.animation_data.nla_tracks if "Nla" in each.name] if obj.animation_data else []
    modifiers = [each for each in obj.modifiers if each.name != MODIFIER]
    for number, item in enumerate([*modifiers, *obj.constraints, *tracks]):
        item.name = f"Renamed {number}"


def rename_bone(_obj):
    if "Sword" in bpy.data.objects:
        named("Target Rig").data.bones["RightHand"].name = "Paw"


def rename_action(_obj):
    for action in (each for each in bpy.data.actions if each.name in ("Face", "Stroll")):
        action.name += " 2"


def add_modifier(obj):
    obj.modifiers.new("Later", "WAVE").show_viewport = False
    obj.modifiers.move(len(obj.modifiers) - 1, 0)


def delete_constraint(obj):
    if obj.constraints:
        obj.constraints.remove(obj.constraints[0])


def key_scale(obj):
    if not obj.animation_data_create().action:  # Or Blender would borrow the action of the shape keys.
        obj.animation_data.action = bpy.data.actions.new("TargetAction")
    keyframe(obj, "scale", [(1, (1, 1, 1)), (5, (2, 2, 2))])


def add_driver(obj):
    drive(obj, "pass_index", "frame")


def scrub(_obj):
    bpy.context.scene.frame_set(4)


EDITS = [rename_items, rename_bone, rename_action, add_modifier, delete_constraint, key_scale, add_driver, scrub]


def played(seed, output, transfers, folder):
    """Return the file after a seed's edits, with transfers before and among them, and Remove at the end; or without."""
    rng = random.Random(seed)
    build(rng)
    bpy.context.scene.dilo.output = output
    edits, again, reopen = rng.sample(EDITS, rng.randint(1, 4)), rng.random() < 0.4, rng.random() < 0.3
    # Keyframes that are set while another track is solo, or are blended, depend on what else plays.
    if (own := named("Target").animation_data) and own.nla_tracks:
        edits = [each for each in edits if each is not key_scale]
    if transfers:
        transfer(named("Source"), named("Target"))
    for edit in edits:
        edit(named("Target"))
    if reopen:
        save_and_reopen(folder / "shot.blend")
    if transfers:
        if again:
            transfer(named("Source"), named("Target"))
        remove(named("Target"))
    return describe_scene()


@pytest.mark.parametrize(("output", "seed"), [*product(["SHAPE_KEYS"], SEEDS), *product(["NEW_ARMATURE"], SEEDS[:8])])
def test_remove_leaves_the_file_that_the_edits_alone_would_have_made(seed, output, tmp_path):
    assert not differences(played(seed, output, True, tmp_path), played(seed, output, False, tmp_path))


def transferred_action(block):
    animation = block.animation_data
    strips = [strip for track in animation.nla_tracks for strip in track.strips]
    baked = (each for each in (animation, *strips) if each.action and "dilo" in each.action)
    return next(
        each for each in baked if any("DiLO_0002" in c.data_path or "quat" in c.data_path for c in curves_in(each))
    )


def rename(player):
    player.action.name = "Mine"


def protect(player):
    player.action.use_fake_user = True


def rework(player):
    baked = [curve for curve in curves_in(player) if curve.group and curve.group.name == GROUP]
    baked[-1].keyframe_points[0].co.y += 0.25


def move_or_push_down(player):
    if isinstance(player, bpy.types.NlaStrip):
        player.repeat = 2
    else:
        push_down(player.id_data)


@pytest.mark.parametrize("seed", SEEDS[:10])
def test_whatever_the_user_has_touched_outlives_a_second_transfer_and_remove(seed):
    rng = random.Random(seed)
    build(rng)
    transfer(named("Source"), obj := named("Target"))
    player = transferred_action(rng.choice([obj, obj.data.shape_keys]))
    action = player.action
    rng.choice([rename, protect, rework, move_or_push_down])(player)
    key = shape_keys(obj)[-1]
    if rng.random() < 0.5:
        key.name = "Lean"
    else:
        key.data[7].co.x += 0.001
    name, shape, keyframes = key.name, key_positions(key), curves(action)
    if rng.random() < 0.5:
        transfer(named("Source"), obj)
    remove(obj)
    assert action.users and curves(action) == keyframes
    np.testing.assert_array_equal(key_positions(shape_keys(obj)[name]), shape)
    assert shape_keys(obj)[name].value == 0
