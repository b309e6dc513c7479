"""Why a model request failed, and whether to try it again."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from email.utils import parsedate_to_datetime

from backends.text import clip
from backends.types import ErrorKind

_TOO_LONG = re.compile(
    r"context[ _-]?(length|window|size|limit)|prompt is too long|input is too long"
    r"|exceeds the maximum number of tokens",
    re.IGNORECASE,
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance|billing_error|usage limits")
# Servers object to a request's content under other statuses than 400 as well.
_OBJECTIONS = {
    403: re.compile(r"flagged|moderation", re.IGNORECASE),
    404: re.compile(r"image input|item with id", re.IGNORECASE),
    500: re.compile(r"image input", re.IGNORECASE),
}
_BAD_KEY = re.compile(r"api.key (is )?not valid|(invalid|incorrect).api.key", re.IGNORECASE)
_CONTENT_CODE = re.compile(r"invalid_prompt|image|policy|context_length")
# An error inside a stream comes after the status 200, and has only its type to go by.
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}


class DirectCallError(Exception):
    """Ends a turn, unless the loop can retry or mend it. The message is for people."""

    def __init__(self, kind: ErrorKind, message: str, *, retry: bool = False) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry = retry
        self.retry_after: float | None = None  # seconds, if the server named a wait


class RequestRejected(DirectCallError):
    """The server will not take the request as it stands."""


class ModelRefused(RequestRejected):
    """The server took the request, and the model or its filter would not answer."""


class RequestTooLong(RequestRejected):
    """The request does not fit the model's context."""


def from_response(
    status: int, headers: Mapping[str, str], body: object, prefix: str
) -> DirectCallError:
    """`prefix` begins the vendor's variable names."""
    error = body.get("error", body) if isinstance(body, dict) else body
    fields = error if isinstance(error, dict) else {"message": error}
    said = clip(str(fields.get("message") or error or "no details").strip(), 1_000)
    code, kind = fields.get("code"), fields.get("type")
    if status < 400:
        status = _status_in_stream(code, kind)
    message = f"The model API answered {status}: {said}"
    wait = retry_after(headers)
    if wait is not None and wait >= 1:
        when = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(time.time() + wait))
        message += f"\nIt asks for a wait of {math.ceil(wait)} s, until {when}."
    failure = _classify(status, message, f"{said} {code} {kind}", prefix)
    failure.retry_after = wait
    if (advice := headers.get("x-should-retry")) in ("true", "false"):
        failure.retry = advice == "true"
    return failure


def _status_in_stream(code: object, kind: object) -> int:
    if isinstance(code, int) and 400 <= code < 600:
        return code
    if _CONTENT_CODE.search(str(code)):
        return 400
    return _STATUS_OF_TYPE.get(str(code)) or _STATUS_OF_TYPE.get(str(kind), 500)


def _classify(status: int, message: str, details: str, prefix: str) -> DirectCallError:
    if status == 402 or _NO_CREDIT.search(details):
        return DirectCallError(
            ErrorKind.RATE_LIMIT, f"{message}\nCheck the account's credit and limits."
        )
    if status in _OBJECTIONS and _OBJECTIONS[status].search(details):
        return RequestRejected(ErrorKind.FAILED, message)
    if status in (401, 403) or (status == 400 and _BAD_KEY.search(details)):
        return DirectCallError(ErrorKind.AUTH, f"{message}\nCheck {prefix}_API_KEY.")
    if status == 404:
        hint = f"Check the model's name, and {prefix}_BASE_URL if it is set."
        if prefix == "OPENAI":
            hint += " A server without the Responses API needs OPENAI_API=chat."
        return DirectCallError(ErrorKind.FAILED, f"{message}\n{hint}")
    if status == 413 or (status in (400, 422) and _TOO_LONG.search(details)):
        return too_long(message)
    if status in (400, 422):
        return RequestRejected(ErrorKind.FAILED, message)
    if status == 429:
        return DirectCallError(ErrorKind.RATE_LIMIT, message, retry=True)
    if status >= 500 or status in (408, 409):
        return DirectCallError(ErrorKind.UNAVAILABLE, message, retry=True)
    return DirectCallError(ErrorKind.FAILED, message)


def too_long(detail: str) -> RequestTooLong:
    return RequestTooLong(
        ErrorKind.FAILED,
        f"This does not fit the model's context. {detail}\n"
        "Send less at once, or set BACKEND_CONTEXT_TOKENS to the model's context size.",
    )


def unreachable(error: BaseException, prefix: str) -> DirectCallError:
    cause = error.__cause__ or error
    return DirectCallError(
        ErrorKind.UNAVAILABLE,
        f"The connection to the model API failed ({str(cause) or type(cause).__name__}). "
        f"Check the network, and {prefix}_BASE_URL if it is set.",
        retry=True,
    )


def ended_early(headers: Mapping[str, str], prefix: str) -> DirectCallError:
    content_type = headers.get("content-type", "no content type")
    if "event-stream" not in content_type:
        return unreadable(content_type, prefix)
    message = "The model API's stream ended before the reply did."
    return DirectCallError(ErrorKind.UNAVAILABLE, message, retry=True)


@contextmanager
def reading(prefix: str) -> Iterator[None]:
    """Around code that picks a server's JSON apart."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
        raise unreadable(repr(error), prefix) from error


def unreadable(detail: str, prefix: str) -> DirectCallError:
    return DirectCallError(
        ErrorKind.FAILED,
        f"The server's reply is not this API's event stream ({detail}). Check {prefix}_BASE_URL.",
    )


def retry_after(headers: Mapping[str, str]) -> float | None:
    """In seconds. The header holds a number or a date."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        value = headers.get(name, "").strip()
        if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", value):
            return float(value) * unit
    try:
        return max(parsedate_to_datetime(value).timestamp() - time.time(), 0)
    except (ValueError, OverflowError):
        return None
