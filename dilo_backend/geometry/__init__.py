"""Mesh and rotation mathematics that knows nothing of models."""
