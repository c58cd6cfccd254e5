"""Binding the target's vertices to its parts."""
