"""The shipped model, on a walker and a puppet that share no topology with it or with each other."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from blender_addon.shared.schedule import survey_frames
from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.errors import InputError
from dilo_backend.transfer.pipeline import Transfer, transfer
from dilo_backend.transfer.route import routes_for
from scripts.benchmark.error import pose_error
from scripts.demo.puppet import puppet
from scripts.demo.walk import walk

# The puppet's own skeleton is the truth. Standing still misses it by over ten percent.
CLOSE = 0.02
# Another order or placement draws other surface samples, so the fit differs by this much at most.
SAME = 0.004


def test_the_target_moves_as_its_own_skeleton_would(walked, truth, still):
    assert walked.vertices.shape == truth.shape
    assert pose_error(walked.vertices, truth) < CLOSE < pose_error(still.vertices[None], truth) / 5


def test_the_target_travels_by_its_own_legs_and_stays_on_its_floor(walked, truth):
    travelled, wanted = (np.ptp(frames[..., 1].mean(1)) for frames in (walked.vertices, truth))
    assert travelled == pytest.approx(wanted, rel=0.1)
    np.testing.assert_allclose(walked.vertices[..., 2].min(1), truth[..., 2].min(1), atol=1e-3)


def test_travel_is_held_apart_as_a_rigid_root_motion(walked):
    rotations = walked.root[:, :3, :3]
    assert np.abs(rotations @ rotations.swapaxes(1, 2) - np.eye(3)).max() < 1e-4
    assert np.ptp(walked.deformed[..., 1].mean(1)) < 0.1 * np.ptp(walked.root[:, 1, 3])


def test_a_mesh_transferred_onto_itself_gets_its_own_animation_back(walker, body_model):
    result = transfer(walker, Mesh(walker.rest, walker.faces), body_model)
    assert pose_error(result.vertices, walker.vertices) < 0.005


def test_a_source_needs_no_rest_pose(walker, still, truth, body_model):
    assert pose_error(transfer(replace(walker, rest=None), still, body_model).vertices, truth) < CLOSE


def test_a_target_may_be_caught_mid_stride(walker, still, truth, body_model):
    assert pose_error(transfer(walker, Mesh(truth[6], still.faces), body_model).vertices, truth) < CLOSE


def test_the_result_is_in_the_targets_units_place_up_axis_and_facing(walker, still, truth, body_model):
    turn = Rotation.from_euler("zx", (130, -90), degrees=True)

    def placed(points):
        return 100 * points @ turn.as_matrix().T + (300, 0, -50)

    result = transfer(walker, Mesh(placed(still.vertices), still.faces), body_model).vertices
    assert pose_error(result, placed(truth)) < CLOSE
    assert np.linalg.norm((result - placed(truth)).mean(1), axis=1).max() < 12


def test_seams_stay_shut_in_a_triangle_soup_with_flipped_faces_and_a_stray_vertex(walker, body_model):
    figure = puppet(2)
    corners = figure.faces[:, ::-1].ravel()
    soup = Mesh(np.vstack([figure.vertices[corners], (0, 9, -9)]), np.arange(len(corners)).reshape(-1, 3))
    result = transfer(walker, soup, body_model).vertices[:, :-1]
    _, first, twin = np.unique(corners, return_index=True, return_inverse=True)
    np.testing.assert_array_equal(result, result[:, first[twin]])
    assert pose_error(result, walk(figure)[:, corners]) < CLOSE


def test_a_frame_comes_out_the_same_in_any_chunk_and_any_run(walker, still, walked, body_model):
    survey = replace(walker, vertices=walker.vertices[survey_frames(len(walker.vertices))])
    frames = [20, 3, 20]
    again = Transfer(routes_for(body_model), survey, still)(walker.vertices[frames])
    np.testing.assert_allclose(again.vertices, walked.vertices[frames], atol=1e-4)


def test_equal_source_frames_give_equal_results_so_loops_close(walker, still, body_model):
    looped = replace(walker, vertices=np.concatenate([walker.vertices, walker.vertices]))
    first, second = np.split(transfer(looped, still, body_model).vertices, 2)
    np.testing.assert_allclose(first, second, atol=1e-4)


def shuffled(vertices, faces):
    rng = np.random.default_rng(0)
    order = rng.permutation(vertices.shape[-2])
    return order, rng.permutation(np.argsort(order)[faces])


def test_shuffling_vertices_and_faces_only_shuffles_the_result(walker, still, walked, body_model):
    source_order, source_faces = shuffled(walker.vertices, walker.faces)
    order, faces = shuffled(still.vertices, still.faces)
    source = Clip(walker.vertices[:, source_order], source_faces, walker.rest[source_order])
    result = transfer(source, Mesh(still.vertices[order], faces), body_model)
    assert pose_error(result.vertices, walked.vertices[:, order]) < SAME


def test_moving_turning_and_scaling_both_inputs_does_the_same_to_the_result(walker, still, walked, body_model):
    def placed(points):
        return 0.01 * points @ Rotation.from_euler("zy", (40, 90), degrees=True).as_matrix().T + (0.5, -0.2, 0.1)

    source = Clip(placed(walker.vertices), walker.faces, placed(walker.rest))
    result = transfer(source, Mesh(placed(still.vertices), still.faces), body_model).vertices
    assert np.linalg.norm(result - placed(walked.vertices), axis=-1).mean() < SAME * 0.01 * np.ptp(still.vertices[:, 2])


def test_a_source_at_rest_gives_the_target_in_that_pose_with_its_own_detail(walker, still, body_model):
    figure = puppet(2)
    result = transfer(Clip(figure.vertices[None], figure.faces, figure.vertices), still, body_model)
    assert np.linalg.norm(result.vertices[0] - still.vertices, axis=1).max() < 0.02


def test_a_mesh_without_area_is_named(still, body_model):
    with pytest.raises(InputError, match="dot has no surface"):
        transfer(Clip(np.zeros((2, 3, 3)), np.array([[0, 1, 2]]), name="dot"), still, body_model)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_cuda_and_the_cpu_agree(walker, still, walked, body_model):
    assert body_model.device.type == "cuda"
    on_cpu = transfer(walker, still, copy.deepcopy(body_model).cpu())
    assert pose_error(on_cpu.vertices, walked.vertices) < 0.003
