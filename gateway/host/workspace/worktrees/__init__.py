"""A conversation's worktree of the operator's repository."""
