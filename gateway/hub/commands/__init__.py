"""The chat commands. `table.py` defines them."""
