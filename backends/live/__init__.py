"""Warm agent processes: the pool, and a session per protocol."""
