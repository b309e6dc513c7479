"""Printing text that others wrote, without letting it steer the terminal."""

import re

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # all but tab and newline


def without_control_characters(text: str) -> str:
    """Drop the characters with which a text could move the cursor or command the terminal."""
    return _CONTROL_CHARACTERS.sub("", text)
