"""Run inside a Blender: save a keyed head and two bare ones, one with a child. Arguments: -- HEADS.npz SCENE.blend"""

import sys
from pathlib import Path

import bpy

sys.path.insert(0, str(Path(__file__).parents[2]))

import scripts.blender_libraries  # noqa: F401, I001
import numpy as np

from tests.key_scenes import add_head, add_keyed_head

heads = np.load(sys.argv[-2])
bpy.ops.wm.read_homefile(use_empty=True)
add_keyed_head("Actor", heads["vertices"][0], heads["faces"], heads)
for name, vertices in zip(("Ann", "Bo"), heads["vertices"][1:], strict=True):
    head = add_head(name, vertices, heads["faces"][::-1])
add_head("Tooth", heads["tooth"] + 0.002 * np.eye(3), np.array([[0, 1, 2]])).parent = head
bpy.ops.wm.save_as_mainfile(filepath=sys.argv[-1])
