"""Tells what kind of failure an error of Codex's is. One-shot mode gives only its message."""

from __future__ import annotations

import re

from backends.cli.records import Json
from backends.errors import REJECTING_STATUSES, error_result
from backends.types import BackendEventResult, ErrorKind

SESSION_LOST = re.compile(
    r"no rollout found|thread not found|failed to (read|load) (session metadata|thread)"
)
_STATED_STATUS = re.compile(r"unexpected status (\d{3})\b")
_REJECTING_CODES = (
    "badRequest",
    "contextWindowExceeded",
    "cyberPolicy",
    "bioPolicy",
    "misalignmentPolicyViolation",
)
# For a few kinds of status 400, Codex has words of its own. For the other kinds it gives the bare
# JSON body, which it does for no other status.
_BAD_REQUEST = re.compile(
    r"""\A\s*\{\s*"|\AInvalid image\b|ran out of room in the model's context|\bflagged\b"""
)


def failure_result(error: Json) -> BackendEventResult:
    """The failed result for one of Codex's error objects."""
    parts = (error.get("message"), error.get("additionalDetails"))
    message = " ".join(part for part in parts if part)
    code = error.get("codexErrorInfo")  # a name, or an object if the connection failed
    if kind := _kind_named_by(code):
        return error_result(message, kind)
    status = _http_status(message, code)
    if status in REJECTING_STATUSES:  # whatever the message's words suggest
        return error_result(message, ErrorKind.FAILED, status=status)
    result = error_result(message, status=status)
    connection_failed = isinstance(code, dict)
    if connection_failed and result.error_kind is ErrorKind.FAILED and not result.rejected:
        return error_result(message, ErrorKind.UNAVAILABLE)
    return result


def _kind_named_by(code: object) -> ErrorKind | None:
    if isinstance(code, str) and code.endswith("LimitExceeded"):
        return ErrorKind.RATE_LIMIT
    if code == "unauthorized":
        return ErrorKind.AUTH
    if code in ("serverOverloaded", "internalServerError"):
        return ErrorKind.UNAVAILABLE
    return None


def _http_status(message: str, code: object) -> int | None:
    """The status that the model's server answered with, as far as can be told."""
    if isinstance(code, dict):
        for details in code.values():
            if status := details.get("httpStatusCode"):
                return int(status)
    if stated := _STATED_STATUS.search(message):
        return int(stated[1])
    if code in _REJECTING_CODES or _BAD_REQUEST.search(message):
        return 400
    return None
