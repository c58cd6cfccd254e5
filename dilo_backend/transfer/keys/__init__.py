"""Carry small displacements, such as shape keys, from surface to surface at full detail."""
