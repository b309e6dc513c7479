"""`!usage`: the last week's spend, and the budgets."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import cast, get_args

from backends.text import paragraphs
from gateway.hub.arguments import one_of
from gateway.hub.commands.invocation import Invocation
from gateway.hub.concurrency import all_of
from gateway.hub.look_ups import if_it_answers
from gateway.hub.policy import budgets
from gateway.hub.policy.audience import Audience
from gateway.model.chat import Place, Reply
from gateway.store import ledger, repository_reports
from gateway.store.ledger import Spend
from gateway.store.repository_reports import NO_REPOSITORY, PullRequestSpend
from gateway.text import plain

_DAYS = 7
_ROWS = 20
_UNPRICED = "Some costs are unknown: the model has no known price, or its turn was cut short."


async def usage(invocation: Invocation) -> Reply:
    turn = invocation.turn
    db = invocation.db
    by = one_of(turn.text or "person", [*get_args(ledger.Grouping), "repository"])
    if by == "channel":
        await invocation.require_admin(
            "see the spend by channel, since it lists private channels and DMs"
        )
    since = await db.read(ledger.today, _DAYS - 1)
    if by == "repository":
        tables = await _by_repository(invocation, since)
    else:
        spends = await db.read(ledger.report, cast(ledger.Grouping, by), since)
        spends = spends[:_ROWS]
        names = await _names(invocation, by, spends, since)
        rows = [([plain(name)], spend) for name, spend in zip(names, spends, strict=True)]
        tables = _table([by.title()], rows)

    report = f"The last {_DAYS} days:\n\n{tables}" if tables else "Nothing was spent this week."
    limits = await db.read(budgets.in_force, invocation.settings, turn)
    return Reply(paragraphs(report, *map(str, limits)))


async def _names(invocation: Invocation, by: str, spends: Sequence[Spend], since: str) -> list[str]:
    if by != "channel":
        return [spend.name or "someone" for spend in spends]
    if invocation.is_at_the_machine:  # as `threadhand usage` names them
        return [spend.key for spend in spends]
    audience = await invocation.audience()
    return await all_of(_name_of_channel(invocation, audience, each.key, since) for each in spends)


async def _name_of_channel(
    invocation: Invocation, audience: Audience, channel: str, since: str
) -> str:
    """The channel's name, unless a reader of this answer cannot read that channel."""
    context = invocation.tools.context
    place = Place(await invocation.db.read(ledger.platform_of, channel, since), channel)
    if place.platform != invocation.turn.place.platform:
        return f"elsewhere ({place.platform.capitalize()})"
    look_up = context.platform_of(place).view_of(place, invocation.person.id)
    view = await if_it_answers(context, look_up)
    return view.name if view and audience.may_know_of(place, view) else "another channel or DM"


async def _by_repository(invocation: Invocation, since: str) -> str:
    place = invocation.turn.place
    usable = invocation.tools.rights.repositories_for(invocation.person, place)

    repositories = []
    for spend in await invocation.db.read(repository_reports.by_repository, since):
        if not spend.key or spend.key in usable:
            counts = [str(spend.pull_requests_opened), str(spend.pull_requests_merged)]
            repositories.append(([plain(spend.name or NO_REPOSITORY), *counts], spend))

    merged = [
        f"- {pull.key} cost {pull.cost_in_words}"
        for pull in await invocation.db.read(repository_reports.merged_pull_requests, since)
        if _may_be_shown(pull, usable, place)
    ]
    return paragraphs(
        _table(["Repository", "PRs opened", "Merged"], repositories),
        "\n".join(["**Merged pull requests**", *merged[:_ROWS]]) if merged else "",
    )


def _may_be_shown(pull: PullRequestSpend, usable: Collection[str], place: Place) -> bool:
    """Who may use a plain workspace is known only in its own channel."""
    if pull.repository:
        return pull.repository in usable
    return f"{pull.conversation}:".startswith(f"{place.parent.key}:")


def _table(headings: Sequence[str], rows: Sequence[tuple[Sequence[str], Spend]]) -> str:
    """Each row has its first cells, under `headings`, and then its spend."""
    if not rows:
        return ""
    headings = [*headings, "Turns", "Tokens", "Cost"]
    lines = [_line(headings), "|---|" + "--:|" * (len(headings) - 1)]
    for cells, spend in rows[:_ROWS]:
        amounts = [str(spend.turns), f"{spend.total_tokens:,}", spend.cost_in_words]
        lines.append(_line([*cells, *amounts]))
    has_unpriced_calls = any(spend.unpriced_calls for _, spend in rows[:_ROWS])
    return paragraphs("\n".join(lines), _UNPRICED if has_unpriced_calls else "")


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"
