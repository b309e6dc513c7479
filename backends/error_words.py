"""The words of an error, without the JSON, HTML and stack traces that they come in."""

from __future__ import annotations

import json
import re

_MAX_READ_CHARS = 8_000
_MAX_DEPTH = 12
_MESSAGE_KEYS = ("message", "error", "detail", "data", "type", "status", "code")
_JSON_START = re.compile(r'(?:\[\s*)?\{\s*"')
_CUT_OFF_MESSAGE = re.compile(r'"message":\s*"((?:[^"\\]|\\.)*)')
_PAGE = re.compile(r"<(?:!doctype|html).*", re.IGNORECASE | re.DOTALL)
_PAGE_TITLE = re.compile(r"<(?:title|h1)>([^<]*)", re.IGNORECASE)
_NOT_FOR_PEOPLE = re.compile(
    r"""
      ^[ \t]+at[ ].* | ^at[ ].*:\d+\)?$              # a stack frame
    | ^[ \t]*File[ ]".*(?:\n[ ]{4}.*)*               # Python's, with its source
    | ^[ \t]*\d+(?:[ ]\||:[ ]+(?:0x|\S+::)).*        # a numbered line of source, or Rust's frame
    | ^.*\n[ \t]*[~^]+[ \t]*$                        # a line of source, with a pointer under it
    | ^(?:Traceback[ ]\(most|stack[ ]backtrace:|Node\.js[ ]v\d).*
    | ^[ \t]*[\]})]+,?$
    # What Gemini's CLI prints whether or not anything is wrong, and its pointer to a report.
    | ^(?:Warning:[ ]256-color|YOLO[ ]mode[ ]is|Ripgrep[ ]is[ ]not|Loaded[ ]cached).*
    | ^Error[ ]when[ ]talking[ ]to[ ]Gemini[ ]API[ ]Full[ ]report[ ]\S+[ ]at:[ ]\S+(?:[ ]_?\w+:)?
    """,
    re.VERBOSE | re.MULTILINE,
)


def lines_for_people(error: str) -> list[str]:
    """The readable lines of an error. A line that a CLI has printed twice is given once."""
    text = _PAGE.sub(_title_of_page, error[:_MAX_READ_CHARS])
    text = _without_json(_NOT_FOR_PEOPLE.sub("", text))
    lines = (line.strip() for line in text.splitlines())
    return list(dict.fromkeys(line for line in lines if line))


def _title_of_page(page: re.Match[str]) -> str:
    title = _PAGE_TITLE.search(page[0])
    return title[1] if title else ""


def _without_json(text: str, depth: int = 0) -> str:
    """The text, with each JSON object in it replaced by that object's message."""
    words = ""
    while start := _JSON_START.search(text):
        words += text[: start.start()]
        try:
            value, end = json.JSONDecoder().raw_decode(text, start.start())
        except (ValueError, RecursionError):  # it was cut off
            line, _, text = text[start.start() :].partition("\n")
            message = _CUT_OFF_MESSAGE.search(line)
            words += f"{message[1] if message else ''}\n"
        else:
            words += _message_in(value, depth + 1)
            text = text[end:]
    return words + text


def _message_in(value: object, depth: int) -> str:
    if depth > _MAX_DEPTH or value is None:
        return ""
    if isinstance(value, list):
        return " ".join(_message_in(each, depth + 1) for each in value)
    if isinstance(value, dict):
        messages = (_message_in(value.get(key), depth + 1) for key in _MESSAGE_KEYS)
        return next(filter(None, messages), "")
    return _without_json(str(value), depth)  # a proxy may wrap its server's whole answer
