import pytest

import blender_addon
from scripts.benchmark.in_backend import transferred


@pytest.fixture(scope="module")
def addon():
    blender_addon.register()
    yield
    blender_addon.unregister()


@pytest.fixture(scope="session")
def walked(walker, still):
    return transferred(walker, still)
