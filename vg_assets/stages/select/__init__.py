"""The `select` stage: the rows that the user chooses for a split."""
