"""The names that `dilo_backend` itself offers."""

import subprocess
import sys

import numpy as np
import pytest

import dilo_backend
from dilo_backend import Mesh, transfer_clip
from scripts.demo.walk import CLIP


def test_each_name_is_the_one_in_its_own_module():
    for name in dilo_backend.__all__:
        found = getattr(dilo_backend, name)
        assert getattr(sys.modules[found.__module__], found.__name__) is found
    assert set(dilo_backend.__all__) <= set(dir(dilo_backend))
    with pytest.raises(AttributeError, match="no attribute 'read_meshes'"):
        dilo_backend.read_meshes  # noqa: B018


def test_reading_and_writing_files_imports_no_torch():
    code = (
        "import sys; from dilo_backend import Clip, InputError, Mesh, read_clip, read_keys, read_mesh, write_clip; "
        "print(len(read_clip(sys.argv[1]).vertices), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, CLIP], text=True).split() == ["28", "False"]


def test_a_transfer_needs_no_other_import(walker, still, walked):
    result = transfer_clip(walker, Mesh(still.vertices, still.faces))
    np.testing.assert_allclose(result.vertices, walked.vertices, atol=1e-4)
