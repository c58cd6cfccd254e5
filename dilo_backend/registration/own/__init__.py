"""Telling which of a mesh's own bones is which bone of a model's skeleton."""
