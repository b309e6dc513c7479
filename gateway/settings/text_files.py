"""Reads the text files that people write for us, as any editor on any system saves them."""

from __future__ import annotations

import re
from pathlib import Path

from backends.text import decode_text
from gateway.settings.errors import SettingsError

_MAX_BYTES = 4 * 2**20
_RICH_TEXT_START = "{\\rtf"
_LINE_ENDING = re.compile(r"\r+\n|\r")

# What word processors and chat apps slip into pasted text.
_UNUSUAL_SPACES = "\u00a0\u202f\u3000"
_INVISIBLE_CHARACTERS = "\ufeff\u200b\u200e\u200f\u2060\x1a"
_TO_PLAIN_CHARACTERS = str.maketrans(
    _UNUSUAL_SPACES, " " * len(_UNUSUAL_SPACES), _INVISIBLE_CHARACTERS
)
_VALUE_IN_CURLY_QUOTES = re.compile(
    r"(?<=[=:,\[-])(?P<spaces> *)"  # where a value or a list's item starts
    r"[“”„‘’](?P<value>[^“”„‘’\"\n]*)[“”‘’]"
    r"(?= *(?:$|[#,\]]))",  # and where it ends
    re.MULTILINE,
)


def read_text(path: Path) -> str:
    """The file's text, with Unix line endings. Raises `SettingsError` if it cannot be used."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}.") from None
    if len(data) > _MAX_BYTES:
        raise SettingsError(f"{path} is larger than the limit of 4 MiB.")
    text = decode_text(data)
    if text is None or text.startswith(_RICH_TEXT_START):
        raise SettingsError(f"{path} is not plain text. Save it as UTF-8 text.")
    return _LINE_ENDING.sub("\n", text)


def with_plain_characters(text: str) -> str:
    return text.translate(_TO_PLAIN_CHARACTERS)


def read_tidied_text(path: Path) -> str:
    """Like `read_text`, with the odd spaces and curly quotes of pasted settings made plain."""
    text = with_plain_characters(read_text(path))
    return _VALUE_IN_CURLY_QUOTES.sub(r'\g<spaces>"\g<value>"', text)
