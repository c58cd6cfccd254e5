"""Generated heads with named expressions."""
