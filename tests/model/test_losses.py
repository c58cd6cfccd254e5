import pytest
import torch

from dilo_backend.model import losses
from dilo_backend.model.losses import (
    Objective,
    pairwise_loss,
    reconstruction_loss,
    sampled_pairwise_loss,
    stage_one_loss,
)


@pytest.fixture
def meshes():
    torch.manual_seed(0)
    truth = torch.randn(1, 60, 3)
    return truth * torch.tensor([1.3, 1, 0.8]) + 0.1 * torch.randn_like(truth), truth


def test_exact_loss_is_the_mean_over_all_pairs(meshes):
    output, truth = (mesh[0] for mesh in meshes)
    misses = [output[i].dist(output[j]) - truth[i].dist(truth[j]) for i in range(60) for j in range(i)]
    assert pairwise_loss(*meshes).item() == pytest.approx(torch.stack(misses).square().mean().item(), rel=1e-3)


def test_sampled_loss_and_its_gradient_average_to_the_exact_ones(meshes):
    output, truth = meshes
    output.requires_grad_()
    exact = pairwise_loss(output, truth).sum()
    sampled = torch.cat([sampled_pairwise_loss(output, truth) for _ in range(3000)]).mean()
    assert sampled.item() == pytest.approx(exact.item(), rel=0.02)
    (wanted,), (estimated,) = torch.autograd.grad(exact, output), torch.autograd.grad(sampled, output)
    assert (estimated - wanted).norm() < 0.05 * wanted.norm()


@pytest.mark.parametrize("signs", [(-1, 1, 1), (-1, -1, 1)], ids=["mirrored", "turned"])
def test_reconstruction_pins_what_pairwise_distances_cannot_see(meshes, signs):
    truth = meshes[1]
    moved = truth * torch.tensor(signs)
    assert pairwise_loss(moved, truth) < 1e-8
    assert reconstruction_loss(moved, truth) > 1
    assert reconstruction_loss(truth, truth) < 1e-4


def test_stage_one_penalises_the_deformation_codes_squared_length(meshes):
    truth = meshes[1]
    loss = stage_one_loss(truth, truth, torch.tensor([[3.0, 4.0]]), penalty=0.1)
    assert loss.item() == pytest.approx(2.5, abs=1e-3)


def test_exact_loss_in_blocks_has_the_naive_gradient(monkeypatch):
    monkeypatch.setattr(losses, "BLOCK_PAIRS", (420, 420))
    torch.manual_seed(0)
    output, truth = torch.randn(2, 60, 3).double().requires_grad_(), torch.randn(2, 60, 3).double()
    naive = torch.stack([(torch.pdist(a) - torch.pdist(b)).square().mean() for a, b in zip(output, truth, strict=True)])
    weights = torch.tensor([1.0, 3.0]).double()
    gradients = (torch.autograd.grad(loss, output, weights) for loss in (pairwise_loss(output, truth), naive))
    torch.testing.assert_close(*gradients, atol=1e-6, rtol=1e-5)


def test_exact_loss_never_holds_all_distances():
    output, truth = torch.randn(1, 4000, 3).requires_grad_(), torch.randn(1, 4000, 3)
    with torch.profiler.profile(profile_memory=True) as profile:
        pairwise_loss(output, truth).sum().backward()
    assert 0 < max(event.cpu_memory_usage for event in profile.events()) < 4 * 4000**2 / 50


def test_the_papers_objective_is_equation_8_alone(meshes):
    assert reconstruction_loss(*meshes, Objective(exact=True, plain=True)) == pairwise_loss(*meshes)
