"""The paper's own networks."""

from dataclasses import replace

import torch
from torch import nn

from dilo_backend.analysis.codes import decode
from dilo_backend.data.mesh import Clip, Mesh
from dilo_backend.datasets.groups import Groups
from dilo_backend.model.paper import PaperEncoder, PaperGenerator
from dilo_backend.model.storage import load_model
from dilo_backend.registration.coder import Coder
from dilo_backend.training.config import PRESETS
from dilo_backend.training.job import train_to_file
from dilo_backend.transfer.pipeline import transfer
from scripts.benchmark.error import pose_error
from tests.commands import losses
from tests.worms import FACES, write_worms


def widths(*modules):
    return [layer.out_features for each in modules for layer in each.modules() if isinstance(layer, nn.Linear)]


def test_the_layers_have_the_supplements_sizes():
    generator, encoder = PaperGenerator(replace(PRESETS["paper"].size, vertices=10)), PaperEncoder(128)
    assert widths(generator.entry, generator.exit, generator.coordinates) == [512, 1024, 4096, 64, 30]
    assert widths(generator.styled) == generator.modulator.widths == [16, 64, 256, 1024, 4096]
    assert widths(encoder.early, encoder.late, encoder.head) == [3, 50, 100, 200, 300, 500, 128]


def test_both_transform_networks_learn_and_point_order_does_not_matter():
    torch.manual_seed(0)
    encoder, points = PaperEncoder(8), torch.randn(4, 50, 3)
    encoder(points).square().sum().backward()
    assert all(each.matrix.weight.grad.any() for each in (encoder.input_transform, encoder.feature_transform))
    torch.testing.assert_close(encoder.eval()(points[:, torch.randperm(50)]), encoder(points))


def test_the_paper_preset_lowers_its_exact_loss_on_every_vertex(tmp_path):
    data, output = write_worms(tmp_path / "data", identities=2, poses=3), tmp_path / "paper.safetensors"
    train_to_file(data, output, {"preset": "paper", "epochs": 20, "encoder_epochs": 4, "up": "z"})
    assert load_model(output).size.vertices == FACES.max() + 1
    assert losses(output)[19] < 0.8 * losses(output)[0] and losses(output)[-1] < losses(output)[20]


def test_trained_on_a_cpu_its_model_works_in_a_transfer(tmp_path):
    """Networks this large learn their own training set in a few seconds, and no more than that."""
    data, output = write_worms(tmp_path / "data", identities=4, poses=6, shared=True), tmp_path / "paper.safetensors"
    settings = {"preset": "paper-cpu", "epochs": 50, "encoder_epochs": 50, "generator_rate": 2e-4, "up": "z"}
    # A thin worm's distances hardly tell which way it bends, so these few steps need the position term.
    train_to_file(data, output, settings | {"plain_loss": False, "size": {"vertices": 160, "encoder_points": 64}})
    source, truth = (Groups(data).read(index).vertices for index in (0, 1))
    result = transfer(Clip(source[1:], FACES), Mesh(truth[0], FACES), output)
    assert pose_error(result.vertices, truth[1:]) < min(pose_error(each, truth[1:]) for each in (source[1:], truth[:1]))
    fits = Coder(model := load_model(output), refine=True)(model.tensor(truth[:, model.template.indices]))
    assert pose_error(decode(model, fits).numpy(), truth) < 0.25 * pose_error(source, truth)
