"""The inside and the outside of a triangle soup."""
