"""Telling failures apart, from what CLIs and model servers say about them."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from backends.text import clip, well_formed
from backends.types import BackendEventResult, ErrorKind

MAX_ERROR_CHARS = 4000
_ROOM_FOR_NOTE = 100  # so that a clipped text, with its note, is not clipped a second time
# What reading JSON of an unexpected shape raises.
BAD_JSON_ERRORS = (
    AttributeError,
    LookupError,
    TypeError,
    ValueError,
    OverflowError,
    RecursionError,
)
_ANSI_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# What a crash prints. A number in it, such as line 429, is not a server's status.
_INCIDENTAL = re.compile(
    r"""
      ^[ \t]+at[ ].* | ^at[ ].*:\d+\)?$       # a stack frame
    | ^[ \t]*(?:File[ ]"|\d+[ ]\|).*         # Python's, or a numbered line of source
    | ^.*\n[ \t]*[~^]+[ \t]*$                # a line of source, with a pointer under it
    | \b(?:line|column|position|offset|pid|port)[ ]\d+
    | \b\d+[ ](?:bytes|ms|files|lines|tokens)\b
    | \bdisk[ ]quota
    """,
    re.VERBOSE | re.MULTILINE | re.IGNORECASE,
)
_LABELLED_STATUS = re.compile(r"\b(status|code|error|http):(?=\d{3}\b)", re.IGNORECASE)
_WORD = re.compile(r"""[^\s"'(){}\[\],]+""")
_PATH_OR_FIGURE = re.compile(r"/.*/|\w[:.-]\d|\d[.-]\w")  # cli.js:401, 1.429, 0199-401-a
# The first kind whose signs are found is taken.
_SIGNS = {
    ErrorKind.RATE_LIMIT: r"\b429\b|rate.?limit|usage.?limit|quota|hit your \w* ?limit"
    r"|credit balance|resource.exhausted|too many requests",
    ErrorKind.AUTH: r"\b40[13]\b|unauthori[sz]ed|authenticat|not logged in|/login|api.?key",
    ErrorKind.UNAVAILABLE: r"\b5(?:0[0234]|29)\b|overloaded|high demand|ECONN|unable to connect"
    r"|connection (?:refused|error|failed|reset)|waiting for network|stream disconnected",
}
REJECTING_STATUSES = (400, 413, 422)
_REJECTION = re.compile(
    r"(?:error|status|code|http|answered)\W{0,4}(?:400|413|422)\b|bad request"
    r"|invalid_(?:request|argument|prompt|image)"
    r"|(?:prompt|input|request) (?:is )?too (?:long|large)"
    r"|context[ _-]?(?:length|window|size|limit)|exceeds the maximum"
    r"|(?:content|usage)[ _](?:polic|filter)",
    re.IGNORECASE,
)


class CallError(Exception):
    """Ends a call with an error result."""

    def __init__(self, message: str, kind: ErrorKind | None = None) -> None:
        super().__init__(message)
        self.kind = kind


def classify(message: str, status: int | None = None) -> ErrorKind:
    """The kind of an error, from its HTTP status or else from its words.

    Use it only on text that is known to be an error: a good answer may mention a rate limit too.
    """
    if status in (401, 403):
        return ErrorKind.AUTH
    if status in (402, 429):
        return ErrorKind.RATE_LIMIT
    if status and status >= 500:
        return ErrorKind.UNAVAILABLE
    said = _without_incidentals(message)
    for kind, signs in _SIGNS.items():
        if re.search(signs, said, re.IGNORECASE):
            return kind
    return ErrorKind.FAILED


def _without_incidentals(message: str) -> str:
    """The message without its stack trace, paths and figures, which could pass for a status."""
    message = _LABELLED_STATUS.sub(r"\1 ", message)  # or `status:429` would pass for a figure
    words = _WORD.findall(_INCIDENTAL.sub("", message))
    return " ".join(word for word in words if not _PATH_OR_FIGURE.search(word))


def error_result(
    message: str,
    kind: ErrorKind | None = None,
    session_id: str | None = None,
    *,
    status: int | None = None,
) -> BackendEventResult:
    """An error result. Unless given, its kind is read from the message and the HTTP status."""
    text = _ANSI_ESCAPE.sub("", well_formed(message)).strip()
    if len(text) > MAX_ERROR_CHARS:
        text = clip(text, MAX_ERROR_CHARS - _ROOM_FOR_NOTE)
    kind = kind or classify(text, status)
    rejected = kind is ErrorKind.FAILED and _is_rejection(text, status)
    if rejected:
        text = _server_message(text)
    return BackendEventResult(text, session_id, is_error=True, error_kind=kind, rejected=rejected)


def own_error(
    message: str, kind: ErrorKind = ErrorKind.FAILED, session_id: str | None = None
) -> BackendEventResult:
    """An error result in our own words, which say what happened and what to do."""
    return BackendEventResult(message, session_id, is_error=True, error_kind=kind, advice=message)


def _is_rejection(message: str, status: int | None) -> bool:
    """Whether the model's server refused the request because of its content or size."""
    return status in REJECTING_STATUSES or bool(_REJECTION.search(_without_incidentals(message)))


def _server_message(body: str) -> str:
    """The message in a server's JSON, or else all that it sent."""
    with suppress(*BAD_JSON_ERRORS):
        return str(json.loads(body)["error"]["message"])
    return body


def reset_notice(seconds: float) -> str:
    """A sentence that says when a usage limit ends, given that time in Unix seconds."""
    try:
        return f"The limit resets at {datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC."
    except OSError:  # beyond the calendar
        return ""


def with_reset_notice(result: BackendEventResult, notice: str) -> BackendEventResult:
    """Adds the `reset_notice`, if there is one and a rate limit ended the call."""
    if result.error_kind is ErrorKind.RATE_LIMIT and notice:
        return replace(result, response_text=f"{result.response_text}\n{notice}")
    return result
