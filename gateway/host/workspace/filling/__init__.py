"""Writes the files of a worktree or clone: at first, and when it catches up with its base."""
