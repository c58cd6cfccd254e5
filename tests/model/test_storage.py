import numpy as np
import pytest
import torch

from dilo_backend.errors import InputError
from dilo_backend.model import storage
from dilo_backend.model.storage import load_model, save_model, shipped_models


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
    with pytest.raises(InputError, match=r"notes\.safetensors is not a DiLO model"):
        load_model(tmp_path / "notes.safetensors")
    with pytest.raises(InputError, match=r"neither a model file nor a shipped model \(body"):
        load_model("bodie")


def test_shipped_models_stay_small():
    assert 0 < max(path.stat().st_size for path in shipped_models().values()) <= 12_000_000
