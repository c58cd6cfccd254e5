"""The transfer of shape keys."""
