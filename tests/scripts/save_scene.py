"""Runs in any Blender: saves a rigged mesh, a still copy, and one with props. Arguments: the rig (.npz), the scene."""

import sys
from pathlib import Path
from types import SimpleNamespace

import bpy
from mathutils import Matrix

sys.path.insert(0, str(Path(__file__).parents[2]))

import scripts.blender_libraries  # noqa: F401

# isort: split
import numpy as np

from scripts.demo.objects import add_mesh
from tests.scenes import add_rigged

figure = SimpleNamespace(**np.load(sys.argv[-2]))
bpy.ops.wm.read_homefile(use_empty=True)
rig = add_rigged("Knight", figure).parent
bpy.data.batch_remove(bpy.data.actions)
hand = figure.joints[list(figure.bones).index("RightHand")]
for name, length in (("Sword", 0.6), ("Spare [1]", 0.3)):
    corners = [(0, 0, 0), (0.04, 0, 0), (0, 0, 0.04), (0, -length, 0)]
    prop = add_mesh(name, np.array(corners), np.array([(0, 1, 2), (0, 3, 1), (1, 3, 2), (2, 3, 0)]))
    prop.parent, prop.parent_type, prop.parent_bone = rig, "BONE", "RightHand"
    bpy.context.view_layer.update()
    prop.matrix_world = Matrix.Translation(hand)
bpy.data.objects["Sword"].modifiers.new("Mirror", "MIRROR")
bpy.data.objects["Knight"].modifiers.new("Subdivision", "SUBSURF").levels = 1
rig.location, rig.rotation_euler, rig.scale = (2, 1, 0), (0, 0, 0.7), (1.1, 1, 0.9)

hips = add_rigged("Dancer", figure).parent.pose.bones[0]
hips.rotation_mode = "XYZ"
for frame, hips.rotation_euler in ((5, (0.3, 0, 1)), (1, (0, 0, 0))):  # Wave also turns the whole body.
    hips.keyframe_insert("rotation_euler", frame=frame)
bpy.context.scene.collection.children.link(extras := bpy.data.collections.new("Extras"))
extras.objects.link(add_mesh("Hero", figure.vertices, figure.faces))
bpy.ops.wm.save_as_mainfile(filepath=sys.argv[-1])
