"""Install a zip into the bpy module and transfer with it, with nothing of the checkout: use_zip.py ZIP MESHES OUT"""

import os
import sys
import sysconfig

import bpy
import numpy as np

# As in Blender's executable, there is now neither PyTorch nor pyzmq nor msgpack.
sys.path.remove(sysconfig.get_path("purelib"))
archive, given, output = sys.argv[1:]
bpy.ops.wm.read_homefile(use_empty=True)
bpy.ops.extensions.package_install_files(filepath=archive, repo="user_default", enable_on_install=True)
meshes, scene = np.load(given), bpy.context.scene
for name in ("source", "target"):
    mesh = bpy.data.meshes.new(name)
    mesh.from_pydata(meshes[name].tolist(), [], meshes[f"{name}_faces"].tolist())
    scene.collection.objects.link(obj := bpy.data.objects.new(name, mesh))
    setattr(scene.dilo, name, obj)
scene.dilo.source.shape_key_add()
key = scene.dilo.source.shape_key_add()
key.data.foreach_set("co", meshes["pose"].ravel())
for frame, key.value in ((1, 0), (2, 1)):
    key.keyframe_insert("value", frame=frame)

assert bpy.ops.dilo.transfer() == {"FINISHED"}
scene.frame_set(2)
shown = scene.dilo.target.evaluated_get(bpy.context.evaluated_depsgraph_get())
np.savez(
    output,
    vertices=[shown.matrix_world @ vertex.co for vertex in shown.data.vertices],
    libraries=[sys.modules[name].__file__ for name in ("zmq", "msgpack")],
)
bpy.ops.preferences.addon_disable(module="bl_ext.user_default.dilo")
os._exit(0)  # The module may hang at exit.
