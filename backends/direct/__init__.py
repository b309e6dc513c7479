"""Backends that call a model API directly, and run the agent loop themselves."""
