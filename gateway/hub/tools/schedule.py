"""The tool `schedule`. It only posts a card: `intake/proposal_presses.py` makes the schedule."""

from __future__ import annotations

import asyncio
from dataclasses import replace

from backends.text import paragraphs
from backends.tools.calls import ToolError
from backends.tools.catalog import Tool
from backends.types import Access, ToolKind
from gateway.hub.look_ups import if_it_answers
from gateway.hub.output import posts
from gateway.hub.output.cards.schedule_card import card_for
from gateway.hub.policy import limits
from gateway.hub.tools.chat_tool import ChatTool, ToolUse
from gateway.hub.tools.schedule_arguments import (
    ScheduleArguments,
    access_asked_for,
    read_schedule,
)
from gateway.model.chat import Person
from gateway.model.chat_errors import NotAllowedHere
from gateway.model.schedule import NewSchedule, ScheduleKind, zone_of
from gateway.model.timing import Timing, zone_named
from gateway.store import proposals, schedules
from gateway.store.outbox import Delivery
from gateway.store.proposals import Proposal
from gateway.store.sql import Sql, new_id

MAX_PROPOSALS_OF_TURN = 5
_LOOK_UP_ATTEMPTS = 3


async def _run(use: ToolUse, arguments: ScheduleArguments) -> str:
    if not use.turn.origin.kind.is_a_person:
        raise ToolError("No person asked for this turn, so it cannot propose a schedule.")
    proposal = await use.context.db.read(proposals.made_by, use.key)
    proposal = proposal or await _propose(use, arguments)
    return _result(proposal, arguments, use.context.clock.now())


async def _propose(use: ToolUse, arguments: ScheduleArguments) -> Proposal:
    context, turn = use.context, use.turn
    owner = await use.rights.person(turn.requester, turn.place, _LOOK_UP_ATTEMPTS)
    known_zone = await asyncio.to_thread(_known_zone, arguments, owner)  # it reads the zones' files
    zone = known_zone or context.settings.timezone
    now = context.clock.now()
    try:
        schedule = read_schedule(arguments, turn, zone, now)
    except ValueError as error:
        raise ToolError(f"{error} {_time_now(zone, now)}") from None
    if context.masker.mask(schedule.prompt) != schedule.prompt:  # the card could not show it whole
        raise ToolError("`text` holds a secret, or what looks like one. Leave that out.")
    if schedule.kind is ScheduleKind.TASK:
        schedule = await _within_limits(use, schedule)

    proposal = Proposal(id=new_id(), schedule=schedule, created_at=now)
    is_zone_assumed = not known_zone
    card = card_for(proposal, owner, await _channel_name(use), is_zone_assumed=is_zone_assumed)
    await _require_posting(use)
    # It has no route, and so takes no detour: "here" would mean another place there.
    parts = posts.for_place(context, turn.place, replace(card, title=posts.thread_title(turn)))
    stored = await context.db.write(_store, use, proposal, parts)
    if isinstance(stored, str):
        raise ToolError(stored)
    return stored


def _known_zone(arguments: ScheduleArguments, owner: Person) -> str:
    try:
        return zone_named(arguments.timezone).key if arguments.timezone else zone_of(owner)
    except ValueError as error:
        raise ToolError(f"{error} Or leave `timezone` out.") from None


async def _within_limits(use: ToolUse, task: NewSchedule) -> NewSchedule:
    """It gets this conversation's repository, and no more than its access."""
    turn, settings = use.turn, use.context.settings
    policy = settings.policy(turn.place.channel, turn.repository or None)
    access = task.access.within(await use.context.db.read(limits.access_for, turn, policy))
    if access is Access.AUTO and not settings.may_have_sandbox:
        access = Access.ASK
    return replace(task, repository=policy.repository_name, access=access)


async def _channel_name(use: ToolUse) -> str:
    place = use.turn.place.parent
    look_up = use.context.platform_of(place).view_of(place, use.turn.requester)
    view = await if_it_answers(use.context, look_up)
    return view.name if view else "this channel"


async def _require_posting(use: ToolUse) -> None:
    place = use.turn.place
    try:
        await use.context.platform_of(place).check_posting(place)
    except NotAllowedHere as refusal:
        raise ToolError(
            f"Nothing can be scheduled here, since the bot cannot post here: {refusal.for_people}"
        ) from None


def _store(db: Sql, use: ToolUse, proposal: Proposal, card: list[Delivery]) -> Proposal | str:
    """Store the proposal with its card, or return why not.

    A run that is repeated after a crash gets its earlier proposal back, and no second card.
    """
    earlier = proposals.of_turn(db, use.turn)
    if same := next((each for each in earlier if each.schedule == proposal.schedule), None):
        return same
    if len(earlier) >= MAX_PROPOSALS_OF_TURN:
        return f"One turn can propose {MAX_PROPOSALS_OF_TURN} schedules. Say which are missing."
    if refusal := schedules.why_no_room(db, proposal.schedule.owner):
        return f"{refusal} The person can do that with `!schedules`."
    proposals.add(db, proposal, use.turn, use.key, card)
    return proposal


def _result(proposal: Proposal, arguments: ScheduleArguments, now: int) -> str:
    if proposal.outcome:
        return f"This was proposed already, and its card now says: {proposal.outcome}"
    schedule = proposal.schedule
    is_task = schedule.kind is ScheduleKind.TASK
    is_narrowed = is_task and schedule.access is not access_asked_for(arguments)
    return paragraphs(
        "Nothing is scheduled yet. The person has a card with the details, and must press Confirm "
        "on it. Tell them so in one sentence, and do not wait for it or do the work now.",
        f"Timing: {schedule.timing.in_words()}. {_time_now(schedule.timing.zone, now)} If the "
        "timing is not what they meant, call again, and tell them to cancel the first card.",
        f"Its access is `{schedule.access}`: what you gave is not possible here."
        if is_narrowed
        else "",
    )


def _time_now(zone: str, now: int) -> str:
    return f"The local time is {Timing(zone=zone).local_time(now)}."


SCHEDULE = ChatTool(
    Tool(
        name="schedule",
        kind=ToolKind.READ,  # it changes nothing: a person confirms what it proposes
        description=(
            "Propose a reminder or a task for later, once (`at`) or repeating (`cron`), when the "
            "person asks for one. They confirm it on a card. Times are in their own zone."
        ),
        arguments=ScheduleArguments,
    ),
    _run,
)
