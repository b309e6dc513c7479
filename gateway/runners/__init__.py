"""Where turns run: in this process, or on Temporal workers."""
