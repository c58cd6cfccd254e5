"""`dilo` with too much to read, too little memory, and too little room on the disk."""

import json
import resource
import subprocess
import sys
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pytest
import trimesh

from blender_addon.shared.limits import MAX_FRAMES, MAX_VERTICES
from blender_addon.shared.output import OutputError
from dilo_backend.data.files import write_clip
from scripts.demo.walk import CLIP
from tests.disk import files_of_at_most

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce these caps")
TOO_MANY = MAX_VERTICES + 3
# Room for Python and NumPy, and for none of these files' contents.
MEMORY = 150 * 2**20


def write_announcing(path, shape):
    with ZipFile(path, "w", ZIP_DEFLATED) as archive, archive.open("vertices.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": shape})


def write_stl(path):
    with path.open("wb") as file:
        file.write(bytes(80) + TOO_MANY.to_bytes(4, "little"))
        file.truncate(84 + 50 * TOO_MANY)


GLTF = {
    "nodes": [{"mesh": 0}],
    "meshes": [{"primitives": [{"attributes": {"POSITION": 0}}]}],
    "accessors": [{"count": TOO_MANY, "type": "VEC3", "componentType": 5126}],
}
VERTICES = f"vertices, and the limit is {MAX_VERTICES:,}"
CASES = {
    "wide.npz": (lambda path: write_announcing(path, (10 * TOO_MANY, 3)), VERTICES),
    "long.npz": (lambda path: write_announcing(path, (MAX_FRAMES + 1, 1000, 3)), "frames, and the limit"),
    "both.npz": (lambda path: write_announcing(path, (MAX_FRAMES, MAX_VERTICES, 3)), "split the clip"),
    "allowed.npz": (lambda path: write_announcing(path, (100, MAX_VERTICES, 3)), "does not fit in this machine's"),
    "wide.obj": (lambda path: path.write_bytes(b"v 0 0 0\n" * (TOO_MANY + 1000)), VERTICES),
    "wide.ply": (lambda path: path.write_text(f"ply\nelement vertex {TOO_MANY}\nend_header\n"), VERTICES),
    "wide.off": (lambda path: path.write_text(f"OFF\n{TOO_MANY} 1 0\n"), VERTICES),
    "wide.stl": (write_stl, VERTICES),
    "wide.gltf": (lambda path: path.write_text(json.dumps(GLTF)), VERTICES),
}


@pytest.mark.parametrize("name", CASES)
def test_a_file_that_is_too_large_is_refused_in_one_line_under_a_memory_cap(tmp_path, monkeypatch, name):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # Each of its threads reserves memory.
    write, cause = CASES[name]
    write(tmp_path / name)
    done = subprocess.run(
        [sys.executable, "-m", "dilo_backend", "transfer", tmp_path / name, CLIP, "-o", tmp_path / "out.npz"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    assert name in done.stderr and cause in done.stderr


@pytest.mark.parametrize("name", ["result.npz", "frames"])
def test_a_write_that_runs_out_of_room_names_the_output_and_keeps_the_earlier_one(tmp_path, name):
    ball = trimesh.creation.icosphere()
    (earlier := tmp_path / "result.npz").write_bytes(b"earlier")
    with files_of_at_most(1000), pytest.raises(OutputError, match=f"{name} cannot be written: File too large"):
        write_clip(tmp_path / name, ball.vertices[None], ball.faces)
    assert list(tmp_path.iterdir()) == [earlier] and earlier.read_bytes() == b"earlier"
