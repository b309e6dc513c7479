"""The parts of Copilot's events that are the same in one-shot mode and over ACP."""

from __future__ import annotations

from collections.abc import Iterator

from backends.cli.acp.signals import retrying
from backends.cli.records import Json
from backends.types import Retrying, Usage

_RETRIED_CLIENT_ERRORS = (401, 403, 429)


def model_usage(counts: Json, model: str | None) -> Usage:
    return Usage(
        prompt_tokens=counts.get("inputTokens") or 0,
        completion_tokens=counts.get("outputTokens") or 0,
        cached_tokens=counts.get("cacheReadTokens") or 0,
        model=model,
    )


def coming_retry(failure: Json) -> Iterator[Retrying]:
    """The retry that will follow a failed model request, if Copilot retries that kind.

    Its own notice of a retry comes only after the wait.
    """
    status = failure.get("statusCode")
    if not status or status in _RETRIED_CLIENT_ERRORS or status >= 500:
        yield retrying(str(failure.get("errorMessage") or f"HTTP {status}"), status)
