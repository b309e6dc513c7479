"""Reads the tokens and the cost that Claude Code reports."""

from __future__ import annotations

from dataclasses import replace

from backends.cli.records import Json
from backends.cli.spec import Share
from backends.types import Usage


def token_usage(counts: Json) -> Usage:
    """Reads a `usage` object of Anthropic's API, whose `input_tokens` leave out the cache."""
    uncached = counts.get("input_tokens") or 0
    written_to_cache = counts.get("cache_creation_input_tokens") or 0
    read_from_cache = counts.get("cache_read_input_tokens") or 0
    return Usage(
        prompt_tokens=uncached + written_to_cache + read_from_cache,
        completion_tokens=counts.get("output_tokens") or 0,
        cached_tokens=read_from_cache,
    )


def call_usage(result: Json, session_id: str | None, share: Share) -> Usage | None:
    """What one call used, from its last `result` record.

    The record's `usage` is the call's own, but can miss a request. Its cost and `modelUsage` are
    the session's running totals, from which `share` works out the call's part.
    """
    if "usage" not in result and "total_cost_usd" not in result:
        return None
    reported = token_usage(result.get("usage") or {})
    by_model = result.get("modelUsage")
    session_tokens = _tokens_of_all_models(by_model) if by_model else reported
    session_total = replace(session_tokens, cost_usd=result.get("total_cost_usd"))
    return share(session_id, session_total, reported) if session_id else session_total


def _tokens_of_all_models(by_model: dict[str, Json]) -> Usage:
    """The sum, under the name of the model that cost the most."""

    def total(key: str) -> int:
        return sum(counts.get(key) or 0 for counts in by_model.values())

    read_from_cache = total("cacheReadInputTokens")
    return Usage(
        prompt_tokens=total("inputTokens") + total("cacheCreationInputTokens") + read_from_cache,
        completion_tokens=total("outputTokens"),
        cached_tokens=read_from_cache,
        model=max(by_model, key=lambda model: by_model[model].get("costUSD") or 0),
    )
