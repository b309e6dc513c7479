"""Codex's app server, which live mode talks to."""
