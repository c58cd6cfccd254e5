import atexit
import os
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

from blender_addon.client.client import Client, finished
from blender_addon.client.own import OwnBackend
from dilo_backend.data.files import read_clip
from dilo_backend.data.mesh import Mesh
from scripts.demo.puppet import puppet
from scripts.demo.walk import CLIP, walk
from scripts.run import runs_in_blender

IN_BLENDER = not find_spec("torch")
if not IN_BLENDER:
    from dilo_backend.cache import Cache
    from dilo_backend.model.storage import load_model
    from dilo_backend.registration.prepare import prepare
    from dilo_backend.transfer.pipeline import Options, transfer
    from dilo_backend.transfer.route import routes_for

# Tests start their own backends, and never look for one that the developer has running.
os.environ["DILO_ADDRESS"] = ""


def pytest_ignore_collect(collection_path):
    """Each environment runs its own tests: Blender's has bpy and no PyTorch, and the backend's the reverse."""
    return (collection_path != Path(__file__).parent and runs_in_blender(collection_path) != IN_BLENDER) or None


def pytest_sessionfinish(exitstatus):
    def leave():
        sys.stdout.flush()
        os._exit(exitstatus)

    # Once its glTF add-on has run under pytest, the bpy module hangs as the interpreter shuts down.
    if IN_BLENDER:
        atexit.register(leave)


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["DILO_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=not IN_BLENDER)
def surveyed_once():
    """Training finds the outside of a dozen meshes, which takes longer than a test's epochs. Many share their worms."""
    with patch("dilo_backend.training.start.reduce.prepare", partial(Cache(), prepare)):
        yield


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A new user's home folder, which has no key yet."""
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("home")
        for name in ("HOME", "USERPROFILE"):
            patch.setenv(name, str(folder))
        yield folder


@pytest.fixture(scope="session")
def body_model():
    return load_model("body")


@pytest.fixture(scope="session")
def walker():
    """The bundled walk, with its rest mesh."""
    return read_clip(CLIP)


@pytest.fixture(scope="session")
def still():
    figure = puppet()
    return Mesh(figure.vertices, figure.faces, "puppet")


@pytest.fixture(scope="session")
def truth():
    """What the puppet's own skeleton makes of the walker's joint angles."""
    return walk(puppet()).astype(np.float32)


@pytest.fixture(scope="session")
def walked(walker, still, body_model):
    return transfer(walker, still, body_model)


@pytest.fixture(scope="session")
def moved():
    """`transfer` by the shipped models, which registers each mesh once for all tests."""
    routes, cache = routes_for("auto"), Cache()
    return lambda source, target, **options: transfer(source, target, routes, Options(**options), cache)


@pytest.fixture(scope="session")
def backend_address():
    backend = OwnBackend()
    yield finished(backend.address())
    backend.stop()


@pytest.fixture(scope="module")
def one_backend(backend_address):
    with patch.dict(os.environ, DILO_ADDRESS=backend_address):
        yield


@pytest.fixture
def client(backend_address):
    client = Client(backend_address)
    yield client
    client.close()
