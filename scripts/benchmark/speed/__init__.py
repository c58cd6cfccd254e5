"""The product's speed beside Surface Deform and Sumner and Popović's transfer."""
