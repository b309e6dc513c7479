"""The tools that a host supplies to agents."""
