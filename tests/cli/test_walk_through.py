"""The commands of the walk-through in docs/training.md, run as they are written there."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from blender_addon.client.client import Client
from blender_addon.shared.wire import READY
from dilo_backend.data.files import read_clip, read_mesh
from scripts.benchmark.error import pose_error
from scripts.example_meshes import write_examples
from tests.commands import dilo

PAGE = Path(__file__).parents[2] / "docs" / "training.md"


def test_the_walk_through_goes_from_obj_files_to_a_transfer(tmp_path, monkeypatch):
    section = PAGE.read_text().split("## Walk-through")[1].split("\n## ")[0]
    commands = [shlex.split(line, comments=True) for line in section.splitlines() if line.startswith("    ")]
    (*generator, folder), change, *steps, serve = commands
    assert (generator, change) == (["python", "-m", "scripts.example_meshes"], ["cd", folder])
    assert [words[:2] for words in (*steps, serve)] == [
        ["dilo", name] for name in ("train", "evaluate", "transfer", "serve")
    ]
    write_examples(tmp_path / folder)
    monkeypatch.chdir(tmp_path / folder)
    _, evaluated, transferred = (dilo(*words[1:]) for words in steps)
    assert "D-score" in evaluated and "model 'animals'" in transferred

    result, truth, still = read_clip("result").vertices, read_clip("truth").vertices, read_mesh("newcomer.obj")
    trivial = read_clip("motion").vertices, still.vertices[None]
    assert pose_error(result, truth) < 0.3 * min(pose_error(each, truth) for each in trivial)

    with subprocess.Popen(
        [sys.executable, "-m", "dilo_backend", *serve[1:], "--port", "0", "--attached"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": str(PAGE.parents[1])},
    ) as server:
        print("word", file=server.stdin, flush=True)
        address = server.stdout.readline().removeprefix(READY).strip().replace("//", "//word@")
        client, motion = Client(address), read_clip("motion")
        meshes = {"source": motion.vertices, "source_faces": motion.faces, "source_name": "Motion"}
        meshes |= {"target": still.vertices, "target_faces": still.faces, "target_name": "Newcomer"}
        try:
            assert client.call("bind", **meshes, model="animals")["model"] == "animals"
        finally:
            client.close()
