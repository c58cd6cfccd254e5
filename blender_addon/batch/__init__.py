"""Transfers without Blender's interface: what scripts/batch.py does."""
