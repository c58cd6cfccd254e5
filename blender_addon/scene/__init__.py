"""Reading meshes from Blender and writing animation into it."""

import bpy  # noqa: F401  Where Blender is a module, mathutils and bmesh exist only after this.
