"""The working directory: its files, and git."""
