"""What becomes of the backend's frames before they are keyed. NumPy alone: nothing here imports bpy."""
