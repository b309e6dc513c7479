"""How a turn comes to exist: one file for each source."""
