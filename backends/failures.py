"""Telling failures apart, from what CLIs and model servers say about them."""

import re
from datetime import UTC, datetime

from backends.content import clip, well_formed
from backends.types import BackendEventResult, ErrorKind

MAX_ERROR_CHARS = 4000
# What reading JSON of an unexpected shape raises.
MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)
_ANSI = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_SIGNS = {
    ErrorKind.RATE_LIMIT: r"\b429\b|rate.?limit|usage.?limit|quota|hit your \w* ?limit"
    r"|credit balance|resource.exhausted|too many requests",
    ErrorKind.AUTH: r"\b40[13]\b|unauthori[sz]ed|authenticat|not logged in|/login|api.?key",
    ErrorKind.UNAVAILABLE: r"\b5(?:0[0234]|29)\b|overloaded|high demand|ECONN|unable to connect"
    r"|connection (?:refused|error|failed|reset)|waiting for network|stream disconnected",
}
_REJECTING_STATUSES = (400, 413, 422)
_REJECTION = re.compile(
    r"(?:error|status|code|http|answered)\W{0,4}(?:400|413|422)\b|bad request"
    r"|invalid_(?:request|argument|prompt|image)"
    r"|(?:prompt|input|request) (?:is )?too (?:long|large)"
    r"|context[ _-]?(?:length|window|size|limit)|exceeds the maximum"
    r"|(?:content|usage)[ _](?:polic|filter)",
    re.IGNORECASE,
)


class TurnError(Exception):
    """Ends a turn with an error result."""

    def __init__(self, message: str, kind: ErrorKind | None = None) -> None:
        super().__init__(message)
        self.kind = kind


def classify(message: str, status: int | None = None) -> ErrorKind:
    """Only for text known to be an error: a good answer may well mention a rate limit."""
    if status in (401, 403):
        return ErrorKind.AUTH
    if status in (402, 429):
        return ErrorKind.RATE_LIMIT
    if status and status >= 500:
        return ErrorKind.UNAVAILABLE
    signs = (kind for kind, sign in _SIGNS.items() if re.search(sign, message, re.IGNORECASE))
    return next(signs, ErrorKind.FAILED)


def failure(
    message: str,
    kind: ErrorKind | None = None,
    session_id: str | None = None,
    *,
    status: int | None = None,
) -> BackendEventResult:
    """An error result. Unless given, its kind is read from the message and the HTTP status."""
    text = _ANSI.sub("", well_formed(message)).strip()
    if len(text) > MAX_ERROR_CHARS:
        text = clip(text, MAX_ERROR_CHARS - 100)  # so that passing here again cuts no more
    kind = kind or classify(text, status)
    refused = status in _REJECTING_STATUSES or bool(_REJECTION.search(text))
    rejected = kind is ErrorKind.FAILED and refused
    return BackendEventResult(text, session_id, True, kind, rejected=rejected)


def reset_time(seconds: float) -> str:
    try:
        return f"The limit resets at {datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC."
    except OSError:  # beyond the calendar
        return ""
