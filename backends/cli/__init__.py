"""Drives any agent's CLI, from the `CliSpec` that describes it."""
