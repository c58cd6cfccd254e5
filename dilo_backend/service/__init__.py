"""The backend process that Blender talks to."""
