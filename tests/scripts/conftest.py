import os
from unittest.mock import patch

import pytest

from tests.scripts.running import saved_scene


@pytest.fixture(autouse=True, scope="module")
def one_backend(backend_address):
    with patch.dict(os.environ, DILO_ADDRESS=backend_address):
        yield


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    return saved_scene("module", tmp_path_factory.mktemp("scene"))
