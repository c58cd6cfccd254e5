import pytest

import blender_addon


@pytest.fixture(scope="module")
def addon():
    blender_addon.register()
    yield
    blender_addon.unregister()
