import pytest

from dilo_backend.training.job import train_to_file
from tests.worms import SETTINGS, write_worms


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Twelve worms, all in the same 24 poses."""
    return write_worms(tmp_path_factory.mktemp("worms"), identities=12, poses=24, shared=True)


@pytest.fixture(scope="session")
def model(data, tmp_path_factory):
    """The file of a model that has not seen three of them."""
    path = tmp_path_factory.mktemp("model") / "worm.safetensors"
    train_to_file(data, path, SETTINGS | {"epochs": 40, "encoder_epochs": 40, "validation": 0.25})
    return path
