"""Keeps agent processes running between calls."""
