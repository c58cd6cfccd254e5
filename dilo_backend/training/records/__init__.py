"""What a run keeps on disk as it goes."""
