"""Whether the hub may start a fix by itself, and if not, what the thread is told."""

from __future__ import annotations

from dataclasses import dataclass

from gateway.hub.policy import wakes
from gateway.hub.policy.wakes import MOST_FAILURES, MOST_WAKES
from gateway.hub.runs.publishing import covered_fixes
from gateway.model.turn import Turn
from gateway.settings import Settings
from gateway.store import fixes
from gateway.store.fixes import Fix
from gateway.store.pull_requests import Follow
from gateway.store.sql import Sql
from gateway.store.wakes import has_person_spoken_since


@dataclass(frozen=True, kw_only=True)
class FixAllowance:
    fixes_left: int = 0
    why_none: str = ""  # empty if it goes without saying, as under `notify`
    paused_by: Fix | None = None  # the last of too many that failed


def allowance_for(db: Sql, settings: Settings, follow: Follow, publishing: Turn) -> FixAllowance:
    allowed = covered_fixes(settings, follow)
    if not allowed:
        return FixAllowance()
    earlier = fixes.unasked(db, follow, publishing)

    def has_run_unattended(count: int) -> bool:
        if len(earlier) < count:
            return False
        return not has_person_spoken_since(db, publishing.conversation, earlier[-count].turn_id)

    have_failed = all(fix.has_failed for fix in earlier[-MOST_FAILURES:])
    if have_failed and has_run_unattended(MOST_FAILURES):
        return FixAllowance(paused_by=earlier[-1])
    if has_run_unattended(MOST_WAKES) or wakes.are_used_up(db, publishing.conversation):
        why = f"I have started {MOST_WAKES} turns since anyone wrote here, so this fix waits."
        return FixAllowance(why_none=why)
    used = sum(fix.started_at > follow.approved_at for fix in earlier)
    if used >= allowed:
        why = f"The automatic fixes that the last approval covered ({allowed}) are used up."
        return FixAllowance(why_none=why)
    return FixAllowance(fixes_left=allowed - used)


PAUSED = (
    f"The last {MOST_FAILURES} of them failed. Until someone writes here, "
    "I will ask before I start another."
)
