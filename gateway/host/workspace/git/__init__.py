"""Running git, and what it says of branches and remotes."""
