"""Writing results into Blender's data, and taking them back."""
