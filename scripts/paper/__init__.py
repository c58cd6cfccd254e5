"""The paper's experiments, on stand-ins for its data."""
