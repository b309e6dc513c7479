"""One request of an overview, in words."""

from __future__ import annotations

import asyncio
from typing import assert_never

from gateway.clock import SECOND
from gateway.hub.commands.overview.audience import Channel
from gateway.hub.context import HubContext
from gateway.hub.output.look_ups import if_it_answers, name_of_person, request_of
from gateway.hub.policy.rights import Rights
from gateway.store.overview import Item, Stage
from gateway.text import one_line, plain

_REQUEST_CHARS = 60


async def row(
    context: HubContext, rights: Rights, item: Item, channel: Channel, *, is_for_asker: bool
) -> str:
    turn = item.turn
    request, link, requester = await asyncio.gather(
        request_of(context, turn, item.request),
        if_it_answers(context, context.platform_of(turn.place).link_to(turn.place, turn.reply_to)),
        _requester(context, item),
    )
    # Masked first, since half of a secret would not be recognised.
    title = plain(one_line(context.masker.mask(request), _REQUEST_CHARS))
    whom = "you" if is_for_asker else await _who_is_waited_for(context, rights, item, requester)
    age = _roughly((context.clock.now() - item.since) / SECOND)
    return (
        f"{f'[{title}]({link})' if link else title} · {requester} in {plain(channel.view.name)}"
        f" · {_standing(item, whom, age)}"
    )


async def _requester(context: HubContext, item: Item) -> str:
    turn = item.turn
    name = turn.requester_name or await name_of_person(context, turn.requester, turn.place)
    return plain(name or "someone")


async def _who_is_waited_for(
    context: HubContext, rights: Rights, item: Item, requester: str
) -> str:
    match item.stage:
        case Stage.APPROVAL:
            return "an approver"
        case Stage.BUDGET:
            return "an admin"
        case Stage.TERMINAL:
            return plain(item.held_by)
    return requester


def _standing(item: Item, whom: str, age: str) -> str:
    match item.stage:
        case Stage.APPROVAL:
            return f"has waited {age} for {whom} to approve a step"
        case Stage.QUESTION:
            return f"has waited {age} for {whom} to answer a question"
        case Stage.BUDGET:
            return f"has waited {age} for {whom} to lift a budget"
        case Stage.CONTINUE:
            return f"has waited {age} for {whom} to press Continue"
        case Stage.TERMINAL:
            return f"has waited {age} for {whom} to `!resume` from a terminal"
        case Stage.RUNNING:
            return f"running for {age}"
        case Stage.MODEL:
            return f"started {age} ago, and waits for its model"
        case Stage.USAGE_LIMIT:
            return f"has waited {age} for a usage limit to reset"
        case Stage.HOST:
            return f"has waited {age} for a machine or its files to be free"
        case Stage.QUEUE:
            return f"queued for {age}"
        case Stage.PULL_REQUEST:
            assert item.pull_request
            link = f"[pull request {item.pull_request.number}]({item.pull_request.url})"
            return f"{link} is open, pushed {age} ago"
        case Stage.CHANGES:
            files = "1 file" if item.changed_files == 1 else f"{item.changed_files} files"
            return f"changed {files} {age} ago, in no pull request yet"
        case _:
            assert_never(item.stage)


def _roughly(seconds: float) -> str:
    minutes = int(seconds // 60)
    if minutes < 1:
        return f"{max(0, int(seconds))} s"
    if minutes < 120:
        return f"{minutes} min"
    hours = minutes // 60
    return f"{hours} h" if hours < 48 else f"{hours // 24} days"
