"""Several CLIs report a session's running total. This works out each call's share of it."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from backends.cli.validation import validated_figures
from backends.types import Usage


class RunningTotals:
    """Keeps each session's last total in a file, so that it outlives a restart."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def share(self, session_id: str, total: Usage, own_count: Usage | None = None) -> Usage:
        """Remember `total`, and return what it added to the one before.

        `own_count` is what the CLI itself counted for this call, if it does.
        """
        # A total that is nonsense, or empty because the call failed before any request to the
        # model, would spoil the next call's share.
        if validated_figures(total) is None or not (total.total_tokens or total.cost_usd):
            return own_count or total
        path = self._folder / hashlib.sha256(session_id.encode()).hexdigest()[:32]
        try:
            before = Usage(**json.loads(path.read_text()))
        except (OSError, ValueError, TypeError):
            before = Usage()
        with suppress(OSError):  # a full disk must not cost the answer
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.write_text(json.dumps(asdict(total)))
        return difference(total, before, own_count)


def difference(total: Usage, before: Usage, own_count: Usage | None = None) -> Usage:
    """What one call added to the total, or the best guess if the total has fallen."""
    added = _subtract(total, before)
    if _is_plausible(added, total, own_count):
        return added
    # A killed CLI forgot some of its total, or began again from zero.
    if own_count is None:
        return added if total == before else total
    fraction = own_count.total_tokens / max(total.total_tokens, own_count.total_tokens, 1)
    cost = None if total.cost_usd is None else total.cost_usd * fraction
    return replace(own_count, cost_usd=cost, model=total.model)


def _subtract(total: Usage, before: Usage) -> Usage:
    cost = None if total.cost_usd is None else total.cost_usd - (before.cost_usd or 0)
    return replace(
        total,
        prompt_tokens=total.prompt_tokens - before.prompt_tokens,
        completion_tokens=total.completion_tokens - before.completion_tokens,
        cached_tokens=max(0, total.cached_tokens - before.cached_tokens),
        cost_usd=cost,
    )


def _is_plausible(added: Usage, total: Usage, own_count: Usage | None) -> bool:
    """Whether nothing shrank, and the tokens grew by at least what the call is known to use."""
    if min(added.prompt_tokens, added.completion_tokens, added.cost_usd or 0) < 0:
        return False
    if not total.total_tokens:  # this CLI reports only a cost
        return True
    counted = own_count.total_tokens if own_count else 0
    return added.total_tokens >= max(counted, 1)
