"""Generated sets with the sizes and splits of the paper's three, whose licences keep them from being shipped."""
