"""Talks to coding agents. Knows nothing of chat or SQL."""
