"""The `anthropic` backend."""
