"""Child processes, with no knowledge of agents."""
