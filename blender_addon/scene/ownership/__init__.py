"""What a transfer made or changed, told apart from the user's work by identity and content, and taking it back."""
