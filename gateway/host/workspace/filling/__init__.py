"""Writes the files of a new worktree or clone, with its submodules and its Git LFS files."""
