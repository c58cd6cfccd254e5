"""Compact keys, travel and props, on arrays alone."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from blender_addon.client.client import finished
from blender_addon.motion.compact import POOL, Blend, compacted, probed
from blender_addon.motion.offsets import Offsets, Term
from blender_addon.motion.props import contact_weights, rigid_motion
from blender_addon.motion.travel import MAX_DRIFT, in_place

RANDOM = np.random.default_rng(0)


def blends(frames, vertices, rank):
    shapes = RANDOM.standard_normal((rank, vertices, 3))
    return np.einsum("tk,kvi->tvi", RANDOM.standard_normal((frames, rank)), shapes).astype(np.float32)


def compact(offsets, tolerance, held=None):
    held = held or Offsets.of(offsets)
    blend = finished(compacted(held, finished(probed(held)), tolerance)) or Blend(finished(held.whole()))
    frames = np.arange(len(offsets))
    curves = [blend.curve(key, slice(0, len(frames))) for key in range(len(blend.shapes))]
    weights = np.stack([np.interp(frames, frames[each == each], each[each == each]) for each in curves], 1)
    assert np.linalg.norm(np.einsum("tk,kvi->tvi", weights, blend.shapes) - offsets, axis=2).max() <= tolerance
    return blend


def test_blends_of_few_shapes_get_few_keys_that_are_poses_with_weights_near_one():
    offsets = blends(120, 2000, 6)
    blend = compact(offsets, 0.01)
    assert 6 <= len(blend.shapes) <= 8
    assert np.abs(blend.weights).max() < 2
    assert all(np.abs(offsets - shape).max((1, 2)).min() < 0.01 for shape in blend.shapes)


def test_a_twitch_of_one_vertex_among_many_is_kept_and_still_vertices_stay_still():
    offsets = blends(60, 4 * POOL, 3)
    offsets[17, 5432] += 0.5
    offsets[:, :100] = 0
    assert not compact(offsets, 0.01).shapes[:, :100].any()


def test_a_slow_motion_gets_fewer_keyframes_than_frames():
    slow, sudden = np.sin(np.arange(200) / 20), np.arange(200) == 77
    offsets = np.einsum("kt,kvi->tvi", [slow, sudden], RANDOM.standard_normal((2, 900, 3))).astype(np.float32)
    between = compact(offsets, 0.05).between
    assert 0.6 < between.mean() <= 0.75
    assert not between[76:79].any()


def test_frames_with_nothing_in_common_get_a_key_each():
    assert len(compact(blends(40, 500, 200), 0.01).shapes) == 40


def test_a_still_clip_gets_no_keys():
    still = Offsets.of(np.zeros((5, 9, 3), np.float32))
    assert not len(finished(compacted(still, finished(probed(still)), 0)).shapes)


def test_keys_from_the_motion_of_parts_hold_for_every_vertex_of_every_frame():
    count, width, joints = 60, 20_000, np.array([(0, 0, 0), (0, 0, 1)], np.float32)
    rest = RANDOM.uniform((-0.1, -0.1, 0), (0.1, 0.1, 2), (width, 3)).astype(np.float32)
    upper = (rest[:, 2:] * 2 - 1.5).clip(0, 1)
    weights, parts = np.hstack([1 - upper, upper]), np.tile([0, 1], (width, 1))
    turns = Rotation.from_rotvec(RANDOM.normal(0, 0.5, (2 * count, 3))).as_matrix().reshape(count, 2, 3, 3)
    poses = np.concatenate([turns, (turns[:, :1] @ joints[..., None])], 3).astype(np.float32)
    moved = np.einsum("tpij,vpj->tvpi", turns, rest[:, None] - joints) + poses[:, None, :, :, 3]
    # A prop has the last vertices, and a face the first.
    offsets = np.pad(np.einsum("vp,tvpi->tvi", weights, moved) - rest, ((0, 0), (0, 7), (0, 0)))
    offsets[:, :50] += (face := 0.05 * blends(count, 50, 2))
    held = Offsets(count, width + 7)
    held.add(slice(None), slice(50), face)
    held.add_terms([Term.skinning(rest, joints, parts, weights, poses)], rest)
    np.testing.assert_allclose(held.frame(9), offsets[9], atol=1e-5)
    shapes = compact(offsets, 0.005, held).shapes
    assert len(shapes) < 25 and not shapes[:, width:].any()


def test_a_character_that_roams_is_held_near_its_place():
    roots, turn = np.tile(np.eye(4), (50, 1, 1)), np.linspace(0, 2 * np.pi, 50)
    roots[:, :3, 3] = np.stack([5 * np.sin(turn), 5 * np.cos(turn), turn], 1)
    held = in_place(roots, np.array([1.0, 2, 1]), height=2)
    assert np.linalg.norm(held[:, :2, 3], axis=1).max() <= 2 * MAX_DRIFT
    np.testing.assert_array_equal(held[:, 2], roots[:, 2])


def test_a_prop_moves_as_the_vertices_that_touch_it_whatever_the_others_do():
    hand, other = RANDOM.normal(0, 0.02, (50, 3)), RANDOM.normal(1, 0.1, (500, 3))
    body, turn = np.concatenate([hand, other]), Rotation.from_rotvec([2, 1, 0]).as_matrix()
    offsets = np.concatenate([hand @ turn.T + 3 - hand, -other])[None]
    weights = contact_weights(body, np.array([(0, 0, 0), (0, 0, -2.0)]))
    (motion,) = finished(rigid_motion(body, Offsets.of(offsets), weights))
    assert motion[:3] == pytest.approx(np.c_[turn, [3, 3, 3]])
