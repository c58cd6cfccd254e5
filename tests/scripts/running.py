"""Ways to run the batch script."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import bpy
import numpy as np
import pytest

from blender_addon.batch import command
from blender_addon.batch.supervisor import Journal
from scripts.demo.puppet import puppet
from scripts.run import BLENDER

BATCH = Path(__file__).parents[2] / "scripts" / "batch.py"
# The executable is the same whichever module runs the tests, so only the latest module's suite starts it.
KINDS = ["module", "executable"] if sys.version.startswith(f"{BLENDER.version}.") else ["module"]


def blender(kind, script, *words, scene=()):
    if kind == "executable" and not shutil.which("blender") and "CI" not in os.environ:
        pytest.skip("no blender on the PATH")
    start = (
        [sys.executable, script, *scene]
        if kind == "module"
        else ["blender", "-b", "--factory-startup", *scene, "-P", script]
    )
    # The module names its own colour profile there, which an older Blender cannot read.
    environment = {name: value for name, value in os.environ.items() if name != "OCIO"}
    return subprocess.run(list(map(str, [*start, "--", *words])), capture_output=True, text=True, env=environment)


def batch(*words):
    """The exit status of a run in this process, which saves starting Blender."""
    bpy.ops.wm.read_homefile(use_empty=True)
    with patch.object(sys, "argv", ["batch.py", *map(str, words)]), patch.object(command, "worker_journal", Journal):
        return command.main()


def saved_scene(kind, folder):
    """By the Blender under test, since an old one cannot open a new one's files."""
    np.savez(folder / "rig.npz", **vars(puppet(2)))
    path = folder / "my scene é.blend"
    made = blender(kind, Path(__file__).with_name("save_scene.py"), folder / "rig.npz", path)
    assert path.exists(), made.stdout + made.stderr
    return path


def jobs_in(report):
    return json.loads(report.read_text())["jobs"]
