"""The way to the backend. Nothing here imports bpy or torch, so the backend shares it."""
