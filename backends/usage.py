"""Adding up tokens and costs."""

from collections.abc import Iterable

from backends.types import Usage


def total_usage(usages: Iterable[Usage]) -> Usage:
    """The sum. Parts of unknown cost add no cost, and the model is the first that is named."""
    parts = list(usages)
    costs = [part.cost_usd for part in parts if part.cost_usd is not None]
    models = [part.model for part in parts if part.model]
    return Usage(
        prompt_tokens=sum(part.prompt_tokens for part in parts),
        completion_tokens=sum(part.completion_tokens for part in parts),
        cached_tokens=sum(part.cached_tokens for part in parts),
        cost_usd=sum(costs) if costs else None,
        is_estimated=any(part.is_estimated for part in parts),
        model=models[0] if models else None,
    )
