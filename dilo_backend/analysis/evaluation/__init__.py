"""The paper's measures of a model."""
