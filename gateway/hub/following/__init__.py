"""Polls pull requests, tells their threads what has happened, and has the agent fix it."""
