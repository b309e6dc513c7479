"""Puts a run's requests to the people who can answer them, and takes their answers."""
