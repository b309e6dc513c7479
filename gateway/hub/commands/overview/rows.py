"""One request of an overview, in words."""

from __future__ import annotations

import asyncio
import re
from typing import assert_never

from gateway.clock import SECOND
from gateway.hub.commands.request_text import request_of
from gateway.hub.context import HubContext
from gateway.hub.policy.approvers import Approvers
from gateway.hub.policy.look_ups import if_it_answers, name_of_person
from gateway.store.overview import Item, Stage
from gateway.text import escaped, one_line, plain, visible_prose

_REQUEST_CHARS = 60
_SCHEME = re.compile(r"https?://")  # an address within a link's text would become a link of its own


class Rows:
    def __init__(self, context: HubContext, approvers: Approvers) -> None:
        self._context = context
        self._approvers = approvers

    async def whole(self, item: Item, place_name: str, *, is_for_asker: bool) -> str:
        context, turn = self._context, item.turn
        request, link, requester = await asyncio.gather(
            request_of(context, turn, item.request),
            if_it_answers(
                context, context.platform_of(turn.place).link_to(turn.place, turn.reply_to)
            ),
            self._requester(item),
        )
        # Masked first, since half of a secret would not be recognised.
        request = _SCHEME.sub("", context.masker.mask(request))
        title = plain(one_line(request, _REQUEST_CHARS))
        if link:
            title = f"[{title}]({link})"
        whom = "you" if is_for_asker else await self._who_is_waited_for(item, requester)
        standing = _standing(item, whom, self._age(item))
        return f"{title} · {requester} in {plain(place_name)} · {standing}"

    async def of_copied_card(self, item: Item) -> str:
        """For an approver who may not see the request or its place."""
        standing = _standing(item, "you", self._age(item))
        return f"A request by {await self._requester(item)} · {standing}, on the card in your DM"

    def _age(self, item: Item) -> str:
        return _roughly((self._context.clock.now() - item.since) / SECOND)

    async def _requester(self, item: Item) -> str:
        turn = item.turn
        name = turn.requester_name or await name_of_person(
            self._context, turn.requester, turn.place
        )
        return plain(name or "someone")

    async def _who_is_waited_for(self, item: Item, requester: str) -> str:
        match item.stage:
            case Stage.APPROVAL:
                approvers = await self._approvers.of(item.turn)
                return escaped(visible_prose(approvers.in_words())) or "an approver"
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
            return f"has waited {age} for {whom} to let it go on"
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
