"""One run may call the agent several times, and has one budget for them all."""

from __future__ import annotations

from dataclasses import replace

from gateway.host.jobs.context import JobContext
from gateway.model.runner import RunSpec

USED_UP = "The budget is used up, so the agent was not asked."


def with_budget_left(context: JobContext) -> RunSpec:
    """The spec for another call of an agent in this run, which may have spent some already."""
    spec = context.spec
    if spec.budget_usd is None:
        return spec
    return replace(spec, budget_usd=spec.budget_usd - context.progress.spent_usd)


def is_used_up(spec: RunSpec) -> bool:
    return spec.budget_usd is not None and spec.budget_usd <= 0
