"""One status message for each slow turn. They share one budget, and delay no answer."""

from __future__ import annotations

import asyncio
from collections import Counter
from dataclasses import dataclass, replace

import structlog

from gateway.hub.context import HubContext
from gateway.hub.output import render
from gateway.hub.output.outbox import Outbox
from gateway.hub.policy.slots import Slots
from gateway.model.chat import Button, ChatPlatform, Fatal, Refused, Reply, RetryLater
from gateway.model.runner import Progress
from gateway.store import outbox, turns
from gateway.store.database import StoreError
from gateway.store.turns import Turn
from gateway.text import duration, one_line

QUIET_SECONDS = 3.0  # before the first message, and between two edits of one
CLOCK_SECONDS = 15.0  # between edits that change only the elapsed time
WAITING_HANDICAP = 30.0  # running turns get the budget first
HELD = "The session was handed off to a terminal. `!resume` takes it back."

log = structlog.get_logger()


@dataclass
class _Entry:
    turn: Turn
    key: str  # of its status message, once there is one
    since: float
    shown_at: float
    progress: Progress | None = None  # None while it waits
    shown: str = ""


def _lane(turn: Turn) -> str:
    return f"status:{turn.id}"


class StatusMessages:
    def __init__(self, core: HubContext, outbox: Outbox, slots: Slots) -> None:
        self._core = core
        self._outbox = outbox
        self._slots = slots
        self._entries: dict[int, _Entry] = {}
        self._any = asyncio.Event()
        self._held: set[str] = set()

    def track(self, turn: Turn) -> None:
        now = self._core.clock.monotonic()
        self._entries.setdefault(turn.id, _Entry(turn, turn.status_key, since=now, shown_at=now))
        self._any.set()

    def set_held(self, conversation: str, held: bool) -> None:
        (self._held.add if held else self._held.discard)(conversation)

    def show(self, turn: Turn, progress: Progress | None) -> None:
        if self._core.console and progress:
            self._core.console.progress(turn.place, progress)
        if entry := self._entries.get(turn.id):
            if progress and not entry.progress:
                entry.since = self._core.clock.monotonic()
            entry.progress = progress

    def forget(self, turn: Turn) -> None:
        """The transaction that ended the turn has queued its status message's deletion."""
        if (entry := self._entries.pop(turn.id, None)) and entry.key:
            self._outbox.wake(_lane(turn))
        if not self._entries:
            self._any.clear()

    async def run(self, platform: ChatPlatform) -> None:
        while await self._any.wait():
            pause = 0.5
            if due := self._most_overdue(platform.name):
                pause = 60 / platform.edits_per_minute
                try:
                    await self._publish(platform, *due)
                except RetryLater as error:
                    pause = max(pause, error.seconds)
                except (Fatal, StoreError):
                    raise
                except Exception as error:  # nothing about a status is worth the daemon
                    log.info("status not updated", turn=due[0].turn.tag, error=str(error))
                    if isinstance(error, Refused):
                        due[0].shown_at = float("inf")
            await self._core.clock.sleep(pause)

    def _most_overdue(self, platform: str) -> tuple[_Entry, str] | None:
        now, line = self._core.clock.monotonic(), self._slots.places()
        ahead: Counter[str] = Counter()
        due = []
        for entry in sorted(self._entries.values(), key=_queue_order):
            turn, age = entry.turn, now - entry.shown_at
            if turn.place.platform == platform and age >= QUIET_SECONDS:
                text = self._text(entry, ahead[turn.conversation], line.get(turn.id))
                if text != entry.shown or (entry.progress and age >= CLOCK_SECONDS):
                    due.append((age if entry.progress else age - WAITING_HANDICAP, entry, text))
            ahead[turn.conversation] += 1
        return max(due, key=lambda item: item[0])[1:] if due else None

    def _text(self, entry: _Entry, ahead: int, place: int | None) -> str:
        if entry.progress:
            return render.activity(entry.progress)
        if entry.turn.conversation in self._held:
            return f"**Waiting.** {HELD}"
        if ahead:
            return f"**Waiting:** {ahead} ahead in this conversation."
        return f"**Waiting:** number {place} in the queue." if place else "**Waiting** to start."

    async def _publish(self, platform: ChatPlatform, entry: _Entry, text: str) -> None:
        turn, db, now = entry.turn, self._core.db, self._core.clock.monotonic()
        entry.shown_at = now
        buttons = [Button("Stop", f"stop:{turn.ref}", "danger")]
        if entry.progress and entry.progress.blocked and entry.progress.host:
            buttons.append(Button("Move to another worker", f"move:{turn.ref}"))
        elapsed = duration(now - entry.since) if entry.progress else ""
        reply = Reply(text, elapsed, buttons=tuple(buttons), title=one_line(turn.text, 80))
        item = self._outbox.prepare(turn.place, reply, _lane(turn))[-1]
        if not entry.key:  # posted through the outbox, so that no restart can strand it
            entry.key = item.key
            await db.write(turns.add_status, turn, replace(item, keep=True))
            self._outbox.wake(_lane(turn))
        elif message_id := await db.read(outbox.posted_as, entry.key):
            await platform.edit(turn.place, message_id, item.post)
        else:
            return
        entry.shown = text


def _queue_order(entry: _Entry) -> tuple[bool, bool, int]:
    return not entry.progress, entry.turn.lane != "front", entry.turn.message.at
