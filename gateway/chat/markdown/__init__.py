"""Markdown, rendered for a platform and split into messages."""
