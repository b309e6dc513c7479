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


def estimate_tokens(text: str) -> int:
    return math.ceil(len(text) / 4)


def with_tokens(usage: Usage, prompt: str, answer: str) -> Usage:
    if usage.total_tokens:
        return usage
    return replace(
        usage,
        prompt_tokens=estimate_tokens(prompt),
        completion_tokens=estimate_tokens(answer),
        is_estimated=True,
    )


async def with_cost(
    usage: Usage, backend: str, model: str | None, settings: Settings | None
) -> Usage:
    """The backend's own figure, else the operator's price, else the published one."""
    model = usage.model or model
    if usage.cost_usd:  # CLIs report 0 for a model whose price they do not know
        cost: float | None = usage.cost_usd
    elif settings and (price := settings.price(backend, model)):
        cached = price.input if price.cached_input is None else price.cached_input
        cost = (
            max(usage.prompt_tokens - usage.cached_tokens, 0) * price.input
            + usage.cached_tokens * cached
            + usage.completion_tokens * price.output
        ) / 1e6
    elif model:
        if not _is_listed.cache_info().currsize:  # the price list takes long to load
            await asyncio.to_thread(_is_listed, model)
        cost = _published(usage, model) if _is_listed(model) else None
    else:
        cost = None
    return replace(usage, cost_usd=cost, model=model)


@lru_cache(maxsize=256)
def _is_listed(model: str) -> bool:
    return _published(Usage(prompt_tokens=1), model) is not None


def _published(usage: Usage, model: str) -> float | None:
    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=usage.prompt_tokens,
        cache_read_tokens=min(usage.cached_tokens, usage.prompt_tokens),
        output_tokens=usage.completion_tokens,
    )
    for name in dict.fromkeys([model, model.rpartition("/")[2]]):  # as in "provider/model"
        try:
            return float(genai_prices.calc_price(tokens, name).total_price) or None
        except (LookupError, ValueError):
            continue
    return None
