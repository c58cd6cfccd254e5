"""Training sets of posed bodies, generated from Anny."""
