"""Reading meshes from Blender and writing animation into it."""
