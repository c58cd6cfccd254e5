"""The two training stages and what they start from."""
