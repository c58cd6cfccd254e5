import pytest

from tests.scripts.running import saved_scene


@pytest.fixture(autouse=True, scope="module")
def shared_backend(one_backend):
    """Every run of the batch script uses it."""


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    return saved_scene("module", tmp_path_factory.mktemp("scene"))
