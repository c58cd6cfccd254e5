"""What the panel and the batch script both run, as generators of short steps."""
