"""Measurements for the docs, on bodies that the project generates."""
