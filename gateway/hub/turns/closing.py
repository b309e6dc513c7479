"""Ending a turn that needs no agent: its one reply is stored as it ends."""

from __future__ import annotations

import asyncio
from dataclasses import replace
from functools import partial

import structlog

from gateway.hub.context import HubContext
from gateway.hub.output import render
from gateway.hub.output.outbox import Outbox
from gateway.hub.output.status_messages import StatusMessages
from gateway.model.chat import Button, Reply
from gateway.model.runner import Outcome
from gateway.store import ledger, runs
from gateway.store.database import Sql
from gateway.store.outbox import Delivery
from gateway.store.turns import Turn
from gateway.text import one_line

log = structlog.get_logger()


def continue_button(turn: Turn) -> Button:
    return Button("Continue", f"continue:{turn.ref}", "primary")


class TurnCloser:
    def __init__(self, core: HubContext, outbox: Outbox, board: StatusMessages) -> None:
        self._core = core
        self._outbox = outbox
        self._board = board

    def posts(self, turn: Turn, reply: Reply) -> list[Delivery]:
        if not self._core.console:
            reply = render.shortened(replace(reply, text=self._core.masker.mask(reply.text)))
        return self._outbox.prepare(turn.place, addressed(turn, reply))

    async def close(
        self, turn: Turn, result: str, reply: Reply | None, paused: bool = False
    ) -> bool:
        """False if the turn has moved on since it was read."""
        posts = self.posts(turn, reply) if reply else []
        if closed := await self._core.db.write(runs.close, turn, result, posts, paused):
            self.ended(turn, result)
        return closed

    async def pause(self, turn: Turn, why: str) -> None:
        await self.close(turn, "paused", Reply(why, buttons=(continue_button(turn),)), paused=True)

    async def refuse(self, turn: Turn) -> None:
        """Say how to get access, once for each person, and only to someone who spoke to us."""
        text = (
            "You are not allowed to use this bot. To get access, ask its operator to add "
            f"`{turn.author}` to `ALLOWED_USERS`."
        )
        posts, message = self.posts(turn, Reply(text)), turn.message

        def close(db: Sql) -> bool:
            tell = message.addressed or message.direct
            first = tell and ledger.mark(db, f"refused:{turn.place.platform}:{turn.author}")
            return runs.close(db, turn, "refused", posts if first else [])

        if await self._core.db.write(close):
            self.ended(turn, "refused")

    def ended(self, turn: Turn, result: str, outcome: Outcome | None = None) -> None:
        if self._core.console:
            self._core.console.ended(turn.message.id, result, outcome)
        self._outbox.wake(turn.place.key)
        self._board.forget(turn)
        self._core.counts[f"turns:{result}"] += 1
        ids = {"conversation": turn.conversation, "turn": turn.tag, "result": result}
        asyncio.get_running_loop().call_soon(partial(log.info, "turn ended", **ids))  # post first


def addressed(turn: Turn, reply: Reply, answer: bool = True) -> Reply:
    title = one_line(turn.text, 80) or f"!{turn.command}".rstrip("!")
    reply_to = turn.message.id if answer else ""
    return replace(reply, notify=turn.author, reply_to=reply_to, title=title)
