"""Reads a shell command line: exactly in order to allow it, and generously to refuse it."""
