"""Training sets: users' folders, rigged characters, and generated bodies and heads."""
