"""A private clone for a conversation, in which even `.git` belongs to the agent."""
