"""Fills in the tokens and the cost that a backend did not report."""

from __future__ import annotations

import asyncio
import math
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

from backends.types import Usage

if TYPE_CHECKING:
    from gateway.settings import Settings

_CHARS_PER_TOKEN = 4
_TOKENS_PER_PRICE = 1_000_000


def with_tokens(usage: Usage, prompt: str, answer: str) -> Usage:
    """The backend's own count, else an estimate from the length of the texts."""
    if usage.total_tokens:
        return usage
    return replace(
        usage,
        prompt_tokens=math.ceil(len(prompt) / _CHARS_PER_TOKEN),
        completion_tokens=math.ceil(len(answer) / _CHARS_PER_TOKEN),
        is_estimated=True,
    )


async def with_cost(
    usage: Usage, backend: str, model: str | None, settings: Settings | None
) -> Usage:
    """The backend's own figure, else by the operator's price, else by the published one."""
    usage = replace(usage, model=usage.model or model)
    if usage.cost_usd:  # CLIs report 0 for a model whose price they do not know
        return usage
    cost = _operators_cost(usage, backend, settings) if settings else None
    if cost is None and usage.model:
        cost = await _published_cost(usage, usage.model)
    return replace(usage, cost_usd=cost)


def _operators_cost(usage: Usage, backend: str, settings: Settings) -> float | None:
    price = settings.price(backend, usage.model)
    if not price:
        return None
    uncached_tokens = max(usage.prompt_tokens - usage.cached_tokens, 0)
    return (
        uncached_tokens * price.input
        + usage.cached_tokens * price.cached_input
        + usage.completion_tokens * price.output
    ) / _TOKENS_PER_PRICE


async def _published_cost(usage: Usage, model: str) -> float | None:
    # The first look-up loads the price list, which is too slow for the event loop. Later ones
    # stay on it: a call that was stopped while it waited for a thread would not be charged.
    price_list_is_loaded = _is_listed.cache_info().currsize > 0
    if not price_list_is_loaded:
        await asyncio.to_thread(_is_listed, model)
    return _look_up_cost(usage, model) if _is_listed(model) else None


@lru_cache(maxsize=256)
def _is_listed(model: str) -> bool:
    return _look_up_cost(Usage(prompt_tokens=1), model) is not None


def _look_up_cost(usage: Usage, model: str) -> float | None:
    import genai_prices  # slow to import, and many backends report their own cost

    tokens = genai_prices.Usage(
        input_tokens=usage.prompt_tokens,
        cache_read_tokens=min(usage.cached_tokens, usage.prompt_tokens),
        output_tokens=usage.completion_tokens,
    )
    names = [model]
    if "/" in model:  # as in "provider/model"
        names.append(model.rpartition("/")[2])
    for name in names:
        try:
            return float(genai_prices.calc_price(tokens, name).total_price) or None
        except (LookupError, ValueError):
            continue
    return None
