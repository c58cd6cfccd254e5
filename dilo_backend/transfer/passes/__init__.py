"""Passes that correct the target's motion before it is skinned."""
