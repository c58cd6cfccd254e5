"""Hierarchies of bones, and the skin that they move."""
