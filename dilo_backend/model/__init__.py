"""The DiLO networks, their losses and the model file."""
