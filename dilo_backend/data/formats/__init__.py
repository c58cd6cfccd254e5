"""Readers of mesh file formats."""
