"""Reads from a server's response why a request failed, and whether to try it again.

In this module `prefix` begins the names of the vendor's variables, as in OPENAI_API_KEY. The
messages use it to name the setting that needs checking.
"""

from __future__ import annotations

import json
import math
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from email.utils import parsedate_to_datetime

from backends.direct.errors import DirectCallError, RequestRejected, RequestTooLong
from backends.text import clip
from backends.types import ErrorKind

_MAX_QUOTED_CHARS = 1_000
_WAIT_FIGURE = re.compile(r"[0-9]{1,9}(\.[0-9]+)?")

_TOO_LONG = re.compile(
    r"context[ _-]?(length|window|size|limit)|prompt is too long|input is too long"
    r"|exceeds the maximum number of tokens",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance|billing_error|usage limits")
_BAD_KEY = re.compile(r"api.key (is )?not valid|(invalid|incorrect).api.key", re.IGNORECASE)
# Servers object to a request's content under other statuses than 400 as well.
_CONTENT_OBJECTIONS = {
    403: re.compile(r"flagged|moderation", re.IGNORECASE),
    404: re.compile(r"image input|item with id", re.IGNORECASE),
    500: re.compile(r"image input", re.IGNORECASE),
}

# An error inside a stream comes after the status 200, and has only its code and type to go by.
_CODE_ABOUT_CONTENT = re.compile(r"invalid_prompt|image|policy|context_length")
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}


def from_response(
    status: int, headers: Mapping[str, str], body: object, prefix: str
) -> DirectCallError:
    """Makes the error for a response that reports one, whatever the shape of its body."""
    reported = body.get("error", body) if isinstance(body, dict) else body
    fields = reported if isinstance(reported, dict) else {"message": reported}
    explanation = fields.get("message") or reported or "no details"
    if not isinstance(explanation, str):
        explanation = json.dumps(explanation, ensure_ascii=False, default=str)
    explanation = clip(explanation.strip(), _MAX_QUOTED_CHARS)
    code = fields.get("code")
    error_type = fields.get("type")
    if status < 400:
        status = _status_in_stream(code, error_type)

    wait = retry_after(headers)
    message = f"The model API answered {status}: {explanation}"
    if wait is not None and wait >= 1:
        until = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(time.time() + wait))
        message += f"\nIt asks for a wait of {math.ceil(wait)} s, until {until}."
    error = _classify(status, message, f"{explanation} {code} {error_type}", prefix)

    # What the server says about retrying counts for more than what its status suggests.
    error.retry_after = wait
    should_retry = headers.get("x-should-retry")
    if should_retry in ("true", "false"):
        error.retry = should_retry == "true"
    return error


def from_stream(body: object, prefix: str) -> DirectCallError:
    """Makes the error for an event that reports one, in a stream that had begun well."""
    return from_response(200, {}, body, prefix)


def _status_in_stream(code: object, error_type: object) -> int:
    """Returns the status that the error would have had, had it come before the stream."""
    if isinstance(code, int) and 400 <= code < 600:
        return code
    if _CODE_ABOUT_CONTENT.search(str(code)):
        return 400
    if str(code) in _STATUS_OF_TYPE:
        return _STATUS_OF_TYPE[str(code)]
    return _STATUS_OF_TYPE.get(str(error_type), 500)


def _classify(status: int, message: str, details: str, prefix: str) -> DirectCallError:
    """`message` is for people. `details` is all that the server said, to search for signs."""
    if status == 402 or _NO_CREDIT.search(details):
        hint = "Check the account's credit and limits."
        return DirectCallError(ErrorKind.RATE_LIMIT, message, advice=hint)
    if status in _CONTENT_OBJECTIONS and _CONTENT_OBJECTIONS[status].search(details):
        return RequestRejected(message)
    if status in (401, 403) or (status == 400 and _BAD_KEY.search(details)):
        return DirectCallError(ErrorKind.AUTH, message, advice=f"Check {prefix}_API_KEY.")
    if status == 404:
        hint = f"Check the model's name, and {prefix}_BASE_URL if it is set."
        if prefix == "OPENAI":
            hint += " A server without the Responses API needs OPENAI_API=chat."
        return DirectCallError(ErrorKind.FAILED, message, advice=hint)
    if status == 413 or (status in (400, 422) and _TOO_LONG.search(details)):
        return RequestTooLong(message)
    if status in (400, 422):
        return RequestRejected(message)
    if status == 429:
        return DirectCallError(ErrorKind.RATE_LIMIT, message, retry=True)
    if status >= 500 or status in (408, 409):
        return DirectCallError(ErrorKind.UNAVAILABLE, message, retry=True)
    return DirectCallError(ErrorKind.FAILED, message)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Returns the wait that the server asks for, in seconds. It may give a figure or a date."""
    milliseconds = headers.get("retry-after-ms", "").strip()
    if _WAIT_FIGURE.fullmatch(milliseconds):
        return float(milliseconds) / 1000
    seconds_or_date = headers.get("retry-after", "").strip()
    if _WAIT_FIGURE.fullmatch(seconds_or_date):
        return float(seconds_or_date)
    try:
        until = parsedate_to_datetime(seconds_or_date).timestamp()
    except (ValueError, OverflowError):
        return None
    return max(until - time.time(), 0)


def unreachable(error: BaseException, prefix: str) -> DirectCallError:
    cause = error.__cause__ or error
    reason = str(cause) or type(cause).__name__
    return DirectCallError(
        ErrorKind.UNAVAILABLE,
        f"The connection to the model API failed ({reason}).",
        advice=f"Check the network, and {prefix}_BASE_URL if it is set.",
        retry=True,
    )


def ended_early(headers: Mapping[str, str], prefix: str) -> DirectCallError:
    """Makes the error for a response that ended without a whole reply, or was never a stream."""
    content_type = headers.get("content-type", "no content type")
    if "event-stream" not in content_type:
        return unreadable(content_type, prefix)
    message = "The model API's stream ended before the reply did."
    return DirectCallError(ErrorKind.UNAVAILABLE, message, retry=True)


def unreadable(detail: str, prefix: str) -> DirectCallError:
    return DirectCallError(
        ErrorKind.FAILED,
        f"The server's reply is not this API's event stream ({detail}).",
        advice=f"Check {prefix}_BASE_URL.",
    )


@contextmanager
def reading_server_json(prefix: str) -> Iterator[None]:
    """Raises `unreadable` if the code inside trips over JSON of an unexpected shape."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
        raise unreadable(repr(error), prefix) from error
