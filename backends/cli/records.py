"""Reads the JSON records that agent CLIs print."""

import json
import re
from contextlib import suppress
from typing import Any

Json = dict[str, Any]


_BREAK_BEFORE_A_VALUE = re.compile(r"\n(?=[{\[])")


def json_record(line: str | bytes) -> Json | None:
    """The JSON object on the line. None if it holds anything else."""
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def json_records(text: str) -> list[Json]:
    """Each JSON object that starts a line, however many lines it takes.

    An array gives the objects in it. Any other text is skipped.
    """
    records: list[Json] = []
    decoder = json.JSONDecoder()
    # A decoding error counts the lines before it, so on the whole text many would be quadratic.
    for piece in _BREAK_BEFORE_A_VALUE.split(text):
        with suppress(ValueError, RecursionError):
            value, _ = decoder.raw_decode(piece)
            values = value if isinstance(value, list) else [value]
            records += [each for each in values if isinstance(each, dict)]
    return records
