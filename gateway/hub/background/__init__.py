"""A source of turns: the commands that agents have left running."""
