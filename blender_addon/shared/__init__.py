"""What the add-on and the backend share. Nothing here imports bpy, torch or the rest of either."""
