"""Runs in any Blender: saves a rigged mesh and a still copy of it. Arguments: the rig (.npz), the scene."""

import sys
from pathlib import Path
from types import SimpleNamespace

import bpy

sys.path.insert(0, str(Path(__file__).parents[2]))

import scripts.blender_libraries  # noqa: F401

# isort: split
import numpy as np

from scripts.demo.objects import add_mesh
from tests.scenes import add_rigged

figure = SimpleNamespace(**np.load(sys.argv[-2]))
bpy.ops.wm.read_homefile(use_empty=True)
add_rigged("Giver", figure)
add_mesh("Taker", figure.vertices, figure.faces)
bpy.ops.wm.save_as_mainfile(filepath=sys.argv[-1])
