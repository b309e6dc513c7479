"""Tells OPS_CHANNEL of logins, platforms, quotas, budgets and restarts, once for each episode.

Watches, schedules and automatic fixes report their own pauses, through `ops.py`.
"""

from __future__ import annotations

from datetime import UTC, datetime

from backends.text import paragraphs
from gateway.clock import SECOND
from gateway.hub.context import HubContext
from gateway.hub.look_ups import link_to_thread
from gateway.hub.output.ops import ops_channel, post_to_operators, tell_operators
from gateway.hub.policy import budgets
from gateway.model.runner import Outcome
from gateway.model.trouble import Trouble, TroubleKind
from gateway.model.turn import Turn, TurnResult, TurnState
from gateway.store import episodes, ledger, queue, turns
from gateway.store.sql import Sql
from gateway.text import escaped, utc_time

_SHORTEST_TROUBLE_SECONDS = 2  # a trouble that passes sooner is not worth a post
_RECOVERY_SECONDS = 5  # by then each interrupted turn runs again, or waits for a person
_MOST_RESTARTS_TOLD = 3  # in one episode
_MOST_TURNS_NAMED = 10
_KEEPS_RESTARTING = (
    "threadhand keeps restarting. I will not report that again until an hour has passed without "
    "a restart that interrupts a turn."
)


async def start_reporting(context: HubContext) -> None:
    """Call this before any turn is dispatched, while the interrupted ones still show as running."""
    if not ops_channel(context):
        return
    context.tasks.create_task(_keep_reporting_troubles(context))
    left = await context.db.read(queue.open_turns, context.owner)
    if interrupted := [turn for turn in left if turn.state is TurnState.RUNNING]:
        context.tasks.create_task(_report_restart(context, interrupted))


def report_ending(
    db: Sql, context: HubContext, turn: Turn, result: TurnResult, outcome: Outcome | None
) -> None:
    """Report a budget or a usage limit that this turn has run into."""
    if not ops_channel(context):
        return
    if outcome or result is TurnResult.OVER_BUDGET:
        _report_budgets(db, context, turn)
    if outcome:
        _report_quotas(db, context, outcome)


def _begin(db: Sql, context: HubContext, episode: str, text: str) -> None:
    if episodes.record_occurrence(db, episode) == 1:
        post_to_operators(db, context, text)


async def _keep_reporting_troubles(context: HubContext) -> None:
    # The last process may have left any of these episodes open.
    earlier = {f"{TroubleKind.PLATFORM}:{name}" for name in context.platforms}
    earlier |= {f"{TroubleKind.LOGIN}:{n}" for n in context.settings.backends_of_all_channels()}
    reported: set[str] = set()
    while True:
        context.troubles.changed.clear()
        present = {
            f"{trouble.kind}:{trouble.subject}": trouble
            for trouble in context.troubles.current()
            if trouble.kind in (TroubleKind.LOGIN, TroubleKind.PLATFORM)
        }
        for episode in present.keys() - reported:
            await context.db.write(_begin, context, episode, _in_words(present[episode]))
        for episode in earlier - present.keys():
            await context.db.write(episodes.record_recovery, episode)
        earlier = reported = set(present)
        await context.troubles.changed.wait()
        await context.clock.sleep(_SHORTEST_TROUBLE_SECONDS)


def _in_words(trouble: Trouble) -> str:
    if trouble.kind is TroubleKind.LOGIN:  # its detail quotes a server, which may quote a request
        return (
            f"**The login of {trouble.subject} was refused.** Log in again, or renew its key. "
            "`threadhand status` shows the error."
        )
    # With its time, since this may be posted only once the platform is back.
    since = _time_in_words(trouble.since / SECOND)
    return f"**{trouble.subject.capitalize()} failed on {since}.** {escaped(trouble.detail)}"


def _report_quotas(db: Sql, context: HubContext, outcome: Outcome) -> None:
    for login in outcome.logins:
        episode = f"quota:{login.backend}"
        if login.is_rate_limited:
            text = f"**{login.backend} has reached a usage limit.**"
            if outcome.resets_at and outcome.backend == login.backend:
                text += f" That resets on {_time_in_words(outcome.resets_at)}."
            _begin(db, context, episode, text)
        elif not login.refusal:
            episodes.record_recovery(db, episode)


def _report_budgets(db: Sql, context: HubContext, turn: Turn) -> None:
    owners = {
        budgets.INSTALL: "this install",
        turn.place.channel: f"channel `{turn.place.channel}`",
        turn.requester: f"user `{turn.requester}`",
    }
    for budget in budgets.in_force(db, context.settings, turn):
        if budget.left <= 0:
            text = (
                f"**The daily budget of {owners[budget.key]} is used up,** at "
                f"${budget.spent:.2f} of ${budget.limit:.2f}. It resets at 00:00 UTC, and an admin "
                "can lift it for today."
            )
            tell_operators(db, context, f"budget:{ledger.today(db)}:{budget.key}", text)


async def _report_restart(context: HubContext, interrupted: list[Turn]) -> None:
    await context.clock.sleep(_RECOVERY_SECONDS)
    waiting = [turn for turn in interrupted if await context.db.read(_waits_for_continue, turn)]
    lines = [
        "**A restart interrupted work.** Of the turns that it interrupted:",
        f"- resumed: {len(interrupted) - len(waiting)}",
        f"- waiting for `Continue`: {len(waiting)}",
    ]
    links = [await link_to_thread(context, turn, turn.tag) for turn in waiting[:_MOST_TURNS_NAMED]]
    named = ", ".join(links)
    text = paragraphs("\n".join(lines), named and f"Waiting: {named}")

    def tell(db: Sql) -> None:
        restarts = episodes.record_occurrence(db, "restart")
        episodes.record_recovery(db, "restart")
        if restarts <= _MOST_RESTARTS_TOLD:
            is_last = restarts == _MOST_RESTARTS_TOLD
            post_to_operators(db, context, paragraphs(text, _KEEPS_RESTARTING if is_last else ""))

    await context.db.write(tell)


def _waits_for_continue(db: Sql, turn: Turn) -> bool:
    """Whether the restart itself has paused it, and not some later run."""
    latest = turns.get(db, turn.id)
    return latest is not None and latest.state is TurnState.PAUSED and latest.run_id == turn.run_id


def _time_in_words(seconds: float) -> str:
    return utc_time(datetime.fromtimestamp(seconds, UTC))
