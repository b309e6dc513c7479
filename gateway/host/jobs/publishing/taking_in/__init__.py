"""Takes in what others pushed. `cases` chooses how, and `merging` does it."""
