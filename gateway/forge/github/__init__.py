"""GitHub and GitHub Enterprise, through `gh api`, which knows the operator's login."""
