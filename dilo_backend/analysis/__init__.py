"""What a trained model can tell: codes, metrics, classes, explanations and plots."""
