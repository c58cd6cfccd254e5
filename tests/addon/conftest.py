import pytest

import blender_addon
from scripts.benchmark.in_backend import transferred


@pytest.fixture(scope="module")
def own_addon():
    """The add-on, which starts a backend of its own."""
    blender_addon.register()
    yield
    blender_addon.unregister()


@pytest.fixture(scope="module")
def addon(own_addon, one_backend):
    """The add-on on the backend that all modules share, so that each mesh is fitted once."""


@pytest.fixture(scope="session")
def walked(walker, still):
    return transferred(walker, still)
