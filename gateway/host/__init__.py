"""Everything between a run's spec and its outcome: agents, rules and working directories."""
