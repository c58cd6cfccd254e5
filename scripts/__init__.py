"""Entry points that run from a checkout."""
