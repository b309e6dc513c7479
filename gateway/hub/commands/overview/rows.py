"""One request of an overview, in words."""

from __future__ import annotations

import re
from typing import assert_never

from backends.types import Folders, Question
from gateway.clock import SECOND
from gateway.hub.commands.request_text import request_of
from gateway.hub.concurrency import all_of, both
from gateway.hub.context import HubContext
from gateway.hub.look_ups import if_it_answers, name_of_person
from gateway.hub.policy.approvers import Approvers
from gateway.store.card_posts import Posted
from gateway.store.overview import Item, Stage
from gateway.text import escaped, one_line, plain, rough_duration, visible_prose
from gateway.tool_text.paths import in_prose
from gateway.tool_text.steps import in_words

_TITLE_CHARS = 60
_UNCUT_CHARS = 1_000  # of a step; it is masked before it is cut further
_SCHEME = re.compile(r"https?://")  # an address within a link's text would become a link of its own


class Rows:
    def __init__(self, context: HubContext, approvers: Approvers) -> None:
        self._context = context
        self._approvers = approvers

    async def whole(self, item: Item, place_name: str, *, is_for_asker: bool) -> str:
        turn = item.turn
        request, link, requester = await all_of(
            [
                request_of(self._context, turn, item.request),
                self._link(Posted(turn.place, turn.reply_to)),
                self._requester(item),
            ]
        )
        whom = "you" if is_for_asker else await self._who_is_waited_for(item, requester)
        standing = _standing(item, whom, self._age(item))
        if is_for_asker and item.stage is Stage.APPROVAL:
            step = self._title(_subject(item), await self._link(item.card_post))
            standing = f"has waited {self._age(item)} for you to approve: {step}"
        return f"{self._title(request, link)} · {requester} in {plain(place_name)} · {standing}"

    async def of_card(self, item: Item, post: Posted) -> str:
        """For an approver who may not see the request. It says nothing that the card does not."""
        link, requester = await both(self._link(post), self._requester(item))
        standing = f"has waited {self._age(item)} for you to approve it"
        return f"{self._title(_subject(item), link)} · for {requester} · {standing}"

    async def _link(self, post: Posted | None) -> str:
        if not post or not (post.place.thread or post.message_id):
            return ""
        look_up = self._context.platform_of(post.place).link_to(post.place, post.message_id)
        return await if_it_answers(self._context, look_up) or ""

    def _title(self, text: str, link: str) -> str:
        # Masked first, since half of a secret would not be recognised.
        title = plain(one_line(_SCHEME.sub("", self._context.masker.mask(text)), _TITLE_CHARS))
        return f"[{title}]({link})" if link else title

    def _age(self, item: Item) -> str:
        return rough_duration((self._context.clock.now() - item.since) / SECOND)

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


def _subject(item: Item) -> str:
    assert item.card
    request = item.card.request
    if isinstance(request.subject, Question):
        return f"Plan: {in_prose(request.subject.text, Folders(directory=request.directory))}"
    return in_words(request.subject, _UNCUT_CHARS)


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
        case Stage.BACKGROUND:
            return f"left a command running in the background {age} ago"
        case Stage.PULL_REQUEST:
            assert item.pull_request
            link = f"[pull request {item.pull_request.number}]({item.pull_request.url})"
            return f"{link} is open, pushed {age} ago"
        case Stage.CHANGES:
            files = "1 file" if item.changed_files == 1 else f"{item.changed_files} files"
            return f"changed {files} {age} ago, in no pull request yet"
        case _:
            assert_never(item.stage)
