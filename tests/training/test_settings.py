from pathlib import Path

import pytest
import torch

from dilo_backend.errors import InputError
from dilo_backend.training.config import PRESETS, TrainingConfig
from dilo_backend.training.descent import scheduled
from dilo_backend.training.settings import as_toml, changed, parse_settings, preset_for

FILE = Path("my.toml")


@pytest.mark.parametrize("name", PRESETS)
def test_written_settings_read_back_however_they_were_saved(name):
    text = as_toml(PRESETS[name]).replace("\n", "\r\n").encode("utf-8-sig")
    assert changed(TrainingConfig(), parse_settings(text, FILE)) == PRESETS[name]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("epoch = 3", "no setting 'epoch'; did you mean 'epochs'"),
        ("vertices = 900", "did you mean 'size.vertices'"),
        ("epochs = 2.5", "'epochs' must be a whole number"),
        ("epochs = true", "'epochs' must be a whole number"),
        ("epochs = 0", "at least 1"),
        ("noise = nan", "finite"),
        ("code_rate = 0", "above 0"),
        ("validation = 10", "below 1"),
        ("up = 'north'", "one of auto, z, y"),
        ("size = 3", "must be a table"),
        ("[size]\nvertices = 3", "at least 64"),
        ("epochs = ", "not valid TOML"),
        ("format_version = 2", "newer release"),
    ],
)
def test_a_bad_setting_is_named_with_its_file(text, cause):
    with pytest.raises(InputError, match=rf"my\.toml.*{cause}"):
        parse_settings(text.encode(), FILE)


@pytest.mark.parametrize(("data", "epochs", "batch"), [(None, 300, 6), ("smal", 200, 16), ("coma", 200, 16)])
def test_the_paper_preset_takes_its_column_of_table_4(data, epochs, batch):
    config = preset_for("paper", data, mesh_count=162)
    assert (config.epochs, config.encoder_epochs, config.batch_size) == (epochs, epochs, batch)


def test_small_sets_get_more_epochs_and_the_recipes_sets_do_not():
    assert preset_for("auto", None, 128).epochs == 1000
    assert preset_for("auto", None, 800 * 48) == PRESETS["body"]
    assert preset_for("face", None, 1000 * 16) == PRESETS["face"]
    assert preset_for("auto", "coma", 162).size.blends


def test_a_gpu_takes_as_many_steps_on_larger_batches_but_not_for_the_paper():
    usual, grown = (preset_for("body", None, 6400, each) for each in (False, True))
    assert grown.batch_size / usual.batch_size == grown.epochs / usual.epochs > 1
    assert preset_for("paper", None, 6400, grown=True) == PRESETS["paper"]


def test_the_papers_rates_anneal_along_a_cosine_to_their_minimum():
    rates = scheduled(torch.tensor(1e-4), torch.tensor([0, 0.25, 1]), PRESETS["paper"])
    assert rates.tolist() == pytest.approx([1e-4, 8.682e-5, 1e-5], rel=1e-3)
