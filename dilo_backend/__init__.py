"""The DiLO backend: models, training and deformation transfer. Importing it does not load torch."""
