"""Reading sources and targets from Blender's data."""
