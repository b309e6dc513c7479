"""Everything between a turn and its outcome: agents, rules and working directories."""
