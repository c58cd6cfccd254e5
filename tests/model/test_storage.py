from pathlib import Path

import numpy as np
import pytest
import torch

from dilo_backend.analysis.codes import decode
from dilo_backend.errors import InputError
from dilo_backend.model import storage
from dilo_backend.model.storage import load_model, save_model, shipped_models
from dilo_backend.registration.coder import Coder
from scripts.benchmark.error import pose_error
from tests.worms import random_poses, worm

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "worm-v1.safetensors"


def test_a_saved_model_opens_whole(body_model, tmp_path):
    save_model(body_model, tmp_path / "copy.safetensors")
    copy = load_model(tmp_path / "copy.safetensors")
    assert (copy.name, copy.size, copy.template.topology) == ("copy", body_model.size, body_model.template.topology)
    torch.testing.assert_close(copy.state_dict(), body_model.state_dict(), atol=0, rtol=0)
    np.testing.assert_array_equal(copy.template.faces, body_model.template.faces)


def test_a_model_from_a_newer_release_is_refused(body_model, tmp_path, monkeypatch):
    with monkeypatch.context() as future:
        future.setattr(storage, "FORMAT_VERSION", storage.FORMAT_VERSION + 1)
        save_model(body_model, tmp_path / "new.safetensors")
    with pytest.raises(InputError, match="newer release"):
        load_model(tmp_path / "new.safetensors")


def test_other_files_are_named_in_the_error(tmp_path):
    (tmp_path / "notes.safetensors").write_text("not a model at all")
    with pytest.raises(InputError, match=r"notes\.safetensors cannot be read as a DiLO model"):
        load_model(tmp_path / "notes.safetensors")
    with pytest.raises(InputError, match=r"neither a model file nor a shipped model \(body"):
        load_model("bodie")


def test_a_file_of_version_1_opens_and_still_means_what_it_did():
    model, worms = load_model(VERSION_1), worm((0.8, 1.2, 0.2), random_poses(4, np.random.default_rng(7)))
    rebuilt = decode(model, Coder(model, refine=True)(model.tensor(worms[:, model.template.indices]))).numpy()
    assert pose_error(rebuilt, worms) < 0.1 * pose_error(worms[::-1], worms)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: content[:-9], "cannot be read as a DiLO model"),
        (lambda content: content.replace(b"shape_mean", b"shape_mode"), "Missing key.*shape_mean"),
        (lambda content: content.replace(b"topology", b"topolog_"), "it lacks 'topology'"),
        (lambda content: content[:-40_000] + b"\xff" * 40_000, "NaN"),
    ],
)
def test_a_damaged_model_is_one_line(tmp_path, damage, cause):
    (tmp_path / "my.safetensors").write_bytes(damage(VERSION_1.read_bytes()))
    with pytest.raises(InputError, match=rf"^.*my\.safetensors .*{cause}.*$"):
        load_model(tmp_path / "my.safetensors")


def test_shipped_models_stay_small():
    assert 0 < max(path.stat().st_size for path in shipped_models().values()) <= 12_000_000
