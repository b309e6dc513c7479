"""Gitea and Forgejo, which have the same API."""
