"""Armatures: making one, reading a character's own, and keying its bones."""
