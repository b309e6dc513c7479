"""The `threadhand` command. `commands.py` lists its subcommands."""

from gateway.cli.commands import main

__all__ = ["main"]
