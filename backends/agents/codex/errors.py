"""What kind of failure an error of Codex's is. One-shot mode gives only its message."""

from __future__ import annotations

import re

from backends.cli.records import Json
from backends.errors import error_result
from backends.types import BackendEventResult, ErrorKind

SESSION_LOST = re.compile(
    r"no rollout found|thread not found|failed to (read|load) (session metadata|thread)"
)
_STATUS = re.compile(r"unexpected status (\d{3})\b")
_REJECTING_STATUSES = (400, 413, 422)
_REJECTING_CODES = (
    *("badRequest", "contextWindowExceeded"),
    *("cyberPolicy", "bioPolicy", "misalignmentPolicyViolation"),
)
# Codex words a few 400s itself. For any other, and for no other status, it gives the bare body.
_BAD_REQUEST = re.compile(
    r"""\A\s*\{\s*"|\AInvalid image\b|ran out of room in the model's context|\bflagged\b"""
)


def explain(error: Json) -> BackendEventResult:
    """The failed result for an error object."""
    message = " ".join(filter(None, (error.get("message"), error.get("additionalDetails"))))
    code = error.get("codexErrorInfo")
    if isinstance(code, str) and code.endswith("LimitExceeded"):
        return error_result(message, ErrorKind.RATE_LIMIT)
    if code == "unauthorized":
        return error_result(message, ErrorKind.AUTH)
    if code in ("serverOverloaded", "internalServerError"):
        return error_result(message, ErrorKind.UNAVAILABLE)
    status = _status(message, code)
    if status in _REJECTING_STATUSES:  # whatever its words suggest
        return error_result(message, ErrorKind.FAILED, status=status)
    result = error_result(message, status=status)
    connection_failed = isinstance(code, dict)
    if connection_failed and result.error_kind is ErrorKind.FAILED and not result.rejected:
        return error_result(message, ErrorKind.UNAVAILABLE)
    return result


def _status(message: str, code: object) -> int | None:
    """The HTTP status that the model's server answered with, as far as can be told."""
    if isinstance(code, dict):
        for details in code.values():
            if status := details.get("httpStatusCode"):
                return int(status)
    if stated := _STATUS.search(message):
        return int(stated[1])
    return 400 if code in _REJECTING_CODES or _BAD_REQUEST.search(message) else None
