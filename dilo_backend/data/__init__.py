"""Meshes, clips, their files, and training sets."""
