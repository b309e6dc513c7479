"""The title and the description of a pull request. Start at `writer`."""
