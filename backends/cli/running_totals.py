"""Several CLIs report a session's running total. This turns it into each turn's share."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from backends.cli.validation import validated_figures
from backends.types import Usage


class RunningTotals:
    """A small file per session, so that restarts and both modes see the same last total."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def share(self, session_id: str, total: Usage, turn: Usage | None = None) -> Usage:
        """Remember `total`, and return what it added. `turn` is the CLI's own count, if any."""
        # It failed before any request, or its figures would spoil the next turn's.
        if not validated_figures(total) or not (total.total_tokens or total.cost_usd):
            return turn or total
        path = self._folder / hashlib.sha256(session_id.encode()).hexdigest()[:32]
        try:
            before = Usage(**json.loads(path.read_text()))
        except (OSError, ValueError, TypeError):
            before = Usage()
        with suppress(OSError):  # a full disk must not cost the answer
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.write_text(json.dumps(asdict(total)))
        return difference(total, before, turn)


def difference(total: Usage, before: Usage, turn: Usage | None = None) -> Usage:
    cost = None if total.cost_usd is None else total.cost_usd - (before.cost_usd or 0)
    added = replace(
        total,
        prompt_tokens=total.prompt_tokens - before.prompt_tokens,
        completion_tokens=total.completion_tokens - before.completion_tokens,
        cached_tokens=max(0, total.cached_tokens - before.cached_tokens),
        cost_usd=cost,
    )
    least = max(1, turn.total_tokens if turn else 0)
    grew = min(added.prompt_tokens, added.completion_tokens, cost or 0) >= 0
    if grew and (added.total_tokens >= least or not total.total_tokens):
        return added
    # A killed CLI forgot some of its total, or began again from zero.
    if turn is None:
        return added if total == before else total
    part = turn.total_tokens / max(total.total_tokens, turn.total_tokens, 1)
    cost = None if total.cost_usd is None else total.cost_usd * part
    return replace(turn, cost_usd=cost, model=total.model)
