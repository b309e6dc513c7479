"""The Agent Client Protocol, which several vendors' CLIs speak."""
