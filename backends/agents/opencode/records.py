"""The parts of OpenCode's records that are the same in one-shot mode and over ACP."""

from __future__ import annotations

import time
from dataclasses import replace

from backends.cli.acp.signals import retrying
from backends.cli.records import Json
from backends.types import Retrying, Usage

# The notifications that `plugin.js` adds to OpenCode's output.
STEP_METHOD = "_step"
RETRY_METHOD = "_retry"
FAILED_METHOD = "_failed"
DOOR_METHOD = "_door"  # a request, at the start of each prompt


def step_usage(step: Json) -> Usage:
    """What one model request used, which OpenCode calls a step."""
    tokens = step.get("tokens") or {}
    cache = tokens.get("cache") or {}
    return Usage(
        prompt_tokens=tokens.get("input", 0) + cache.get("read", 0) + cache.get("write", 0),
        completion_tokens=tokens.get("output", 0) + tokens.get("reasoning", 0),
        cached_tokens=cache.get("read", 0),
        cost_usd=step.get("cost") or None,  # 0 is what it says for a price that it does not know
    )


def retry_event(status: Json) -> Retrying:
    next_attempt = status["next"] / 1000  # it is in milliseconds since the epoch
    seconds = max(0, round(next_attempt - time.time()))
    event = retrying(status["message"])
    return replace(event, message=f"{event.message} (next attempt in {seconds} s)")
