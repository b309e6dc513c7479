"""Tries a real channel with the code that the daemon uses, for `doctor --channel`."""
