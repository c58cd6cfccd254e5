"""The fast ways, against the plain ones that they stand for."""

import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.sparse.linalg import spsolve

from dilo_backend.geometry.graph import laplacian
from dilo_backend.geometry.rotations import patch_rotations
from dilo_backend.geometry.surface import point_normals
from dilo_backend.model.jacobian import code_jacobians
from dilo_backend.model.storage import load_model
from dilo_backend.registration.icp import NORMAL_LENGTH, correspondences, oriented_vertices
from dilo_backend.registration.nonrigid import smooth_solution
from dilo_backend.transfer.sources.frames import Patches


def examples(model, count):
    return model.generator(model.example_deformations[:count], model.shape_mean)


@pytest.mark.parametrize("name", ["body", "face"])
def test_derivatives_by_the_codes_agree_with_autograd(name):
    model = load_model(name)
    sizes = model.size.deformation_size, model.size.shape_size
    codes = torch.cat([model.example_deformations[:5], model.shape_mean + model.tensor(range(5))[:, None] / 50], 1)

    def vertices(own):
        return model.generator(*own[None].split(sizes, 1), slice(20))[0]

    with torch.no_grad():
        found = list(code_jacobians(model, codes, 20))
    for own, (points, derivatives) in zip(codes, found, strict=True):
        exact = torch.autograd.functional.jacobian(vertices, own, vectorize=True).permute(2, 0, 1)
        torch.testing.assert_close(points, vertices(own), atol=1e-5, rtol=0)
        for part, wanted in zip(derivatives.split(sizes), exact.split(sizes), strict=True):
            assert (part - wanted).norm() < 0.02 * wanted.norm()


def test_patches_turn_as_each_would_alone(body_model):
    template, poses = body_model.template, examples(body_model, 3)
    frames = Patches(poses[0, : template.node_count], template.sparse_patches, poses[0].cpu().numpy())(poses)
    wanted = patch_rotations(poses[0].double(), poses.double(), body_model.tensor(template.patches).double())
    torch.testing.assert_close(frames.rotations, wanted.float(), atol=1e-3, rtol=0)
    torch.testing.assert_close(frames.positions[0], poses[0, : template.node_count], atol=1e-5, rtol=0)


def test_matches_are_the_nearest_both_ways_by_true_normals(body_model):
    template, poses = body_model.template, examples(body_model, 4)
    vertices, samples = oriented_vertices(poses[:2], template, 500), oriented_vertices(poses[2], template)[:1500]
    normals = point_normals(poses[1].cpu().numpy(), template.faces)[:500]
    np.testing.assert_allclose(vertices[1, :, 3:].cpu() / NORMAL_LENGTH, normals, atol=1e-4)
    distances = torch.cdist(vertices.double(), samples.double()).float()
    wanted = torch.cat([distances.amin(2), distances.amin(1)], 1)
    torch.testing.assert_close(correspondences(vertices, samples).gap, wanted, atol=1e-4, rtol=0)


def test_the_template_yields_as_a_direct_solve_says(body_model):
    template, poses = body_model.template, examples(body_model, 2)
    term = correspondences(oriented_vertices(poses[:1], template), oriented_vertices(poses[1], template)).data_term(
        scale=0.05, sliding=0.2
    )
    count, start = len(template.vertices), poses[0].cpu().numpy().ravel()
    blocks = sparse.block_diag([*map(sparse.coo_array, term.stiffness[0].cpu().numpy())])
    smoothness = sparse.kron(laplacian(template.edges, np.ones(len(template.edges)), count), np.eye(3) * 2 / count)
    moves = spsolve(sparse.csc_array(smoothness + blocks), term.force.cpu().numpy().ravel() - blocks @ start)
    np.testing.assert_allclose(
        smooth_solution(poses[0], template.edges, term, 2).cpu().ravel(), start + moves, atol=1e-5
    )
