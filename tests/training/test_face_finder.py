import numpy as np
import pytest
import torch

from dilo_backend.data.formats.npz import write_npz
from dilo_backend.errors import InputError
from dilo_backend.model.storage import load_model, save_model
from dilo_backend.registration.face.anatomy import anatomy_of
from dilo_backend.training.face_finder import add_face_finder, batches, finder_losses
from scripts.benchmark.heads import person


def write_heads(folder, faces):
    for index in range(2):
        write_npz(folder / f"head{index}" / "poses.npz", vertices=person(index).vertices[None], faces=faces)
    return folder


@pytest.mark.anny
def test_a_finder_is_trained_into_a_face_model_on_heads_of_its_own_topology(tmp_path):
    model, output = load_model("face"), tmp_path / "face.safetensors"
    model.finder = None
    save_model(model, output)
    settings = {"binding": {"steps": 40, "clouds": 4}}
    with pytest.raises(InputError, match="other vertices or faces"):
        add_face_finder(write_heads(tmp_path / "others", person(0).faces[::-1]), output, settings, resume=False)
    add_face_finder(write_heads(tmp_path / "heads", person(0).faces), output, settings, resume=False)

    trained = load_model(output)
    batch = next(batches(anatomy_of(model), person(2).vertices[None, model.template.indices], 12))
    torch.manual_seed(0)
    assert finder_losses(trained.finder, *batch)[0] < 0.9 * finder_losses(type(trained.finder)(), *batch)[0]
    np.testing.assert_allclose(anatomy_of(trained).vertices, anatomy_of(model).vertices, atol=0.1)
