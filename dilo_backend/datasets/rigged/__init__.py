"""Rigged characters of any topology, and the varied samples that a binding network learns from."""
