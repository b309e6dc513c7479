"""What a repository says to its agents: instructions, skills, sub-agents and deny rules."""
