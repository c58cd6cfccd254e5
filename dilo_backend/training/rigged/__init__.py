"""Training on rigged characters."""
