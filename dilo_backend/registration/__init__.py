"""Registration: laying a model's template on a user's mesh."""
