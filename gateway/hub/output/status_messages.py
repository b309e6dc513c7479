"""One status message for each slow turn. They share one allowance of edits, and delay no answer."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import structlog

from backends.text import paragraphs
from gateway.hub.context import HubContext
from gateway.hub.output import buttons, posts, render
from gateway.hub.output.activity import activity
from gateway.hub.output.delivery.rate_limits import RateLimits
from gateway.hub.output.working_signs import WorkingSigns
from gateway.hub.policy.slots import Slots
from gateway.hub.retry import backoff
from gateway.model.chat import Reply
from gateway.model.chat_errors import Refused
from gateway.model.platform import ChatPlatform
from gateway.model.runner import Progress
from gateway.model.turn import Priority, Turn
from gateway.store import outbox, turns
from gateway.store.errors import StoreError
from gateway.text import duration

HANDED_OFF = "The session was handed off to a terminal. `!resume` takes it back."

_QUIET_SECONDS = 3.0  # before a turn's status message appears, and between two edits of it
_ELAPSED_TIME_SECONDS = 15.0  # between edits that change only the elapsed time
_RUNNING_HEAD_START_SECONDS = 30.0  # a running turn is edited before one that waits
_POLL_SECONDS = 0.5

log = structlog.get_logger()


@dataclass(kw_only=True)
class _Status:
    turn: Turn
    key: str  # the outbox key of its message, once it has one
    progress: Progress | None = None  # None while the turn waits
    reason_to_wait: str = ""  # empty if it waits only for its turn
    running_since: float = 0
    shown_text: str = ""
    shown_at: float
    is_being_updated: bool = False
    failures: int = 0  # since the last update that worked
    was_refused: bool = False  # the platform will not show it, so we stop trying


@dataclass(frozen=True)
class _Update:
    status: _Status
    text: str
    urgency: float


class StatusMessages:
    def __init__(self, context: HubContext, slots: Slots, limits: RateLimits) -> None:
        self._context = context
        self._clock = context.clock
        self._slots = slots
        self._limits = limits
        self._signs = WorkingSigns(context)
        self._statuses: dict[int, _Status] = {}  # by the turn's id
        self._has_statuses = asyncio.Event()
        self._handed_off_conversations: set[str] = set()

    def track(self, turn: Turn) -> None:
        if turn.heading:  # it has no thread yet, and may never need one
            return
        if turn.id not in self._statuses:
            now = self._clock.monotonic()
            self._statuses[turn.id] = _Status(turn=turn, key=turn.status_key, shown_at=now)
        self._has_statuses.set()

    def show_progress(self, turn: Turn, progress: Progress) -> None:
        if status := self._statuses.get(turn.id):
            if status.progress is None:
                status.running_since = self._clock.monotonic()
            status.progress = progress
        waits = progress.blocked or (progress.requests and not progress.runs_an_allowed_tool_call)
        self._signs.set(turn, is_working=not (waits or turn.heading))

    def show_waiting(self, turn: Turn, reason: str = "") -> None:
        if status := self._statuses.get(turn.id):
            status.progress = None
            status.reason_to_wait = reason
        self._signs.set(turn, is_working=False)

    def set_handed_off(self, conversation: str, is_handed_off: bool) -> None:
        if is_handed_off:
            self._handed_off_conversations.add(conversation)
        else:
            self._handed_off_conversations.discard(conversation)

    def forget(self, turn: Turn) -> None:
        """The transaction that ended the turn has already queued its message's deletion."""
        self._statuses.pop(turn.id, None)
        self._signs.set(turn, is_working=False)
        if not self._statuses:
            self._has_statuses.clear()

    async def keep_showing(self, platform: ChatPlatform) -> None:
        """Starts the most urgent update, as often as the platform allows, and waits for none."""
        while True:
            await self._has_statuses.wait()
            updates = list(self._due_updates(platform))
            pause = _POLL_SECONDS
            if updates:
                most_urgent = max(updates, key=lambda update: update.urgency)
                most_urgent.status.is_being_updated = True
                self._context.tasks.create_task(self._try_to_publish(platform, most_urgent))
                pause = 60 / platform.edits_per_minute
            await self._clock.sleep(pause)

    def _due_updates(self, platform: ChatPlatform) -> Iterator[_Update]:
        now = self._clock.monotonic()
        positions = self._slots.positions()
        seen_in_conversation: Counter[str] = Counter()
        for status in sorted(self._statuses.values(), key=_queue_order):
            turn = status.turn
            ahead = seen_in_conversation[turn.conversation]
            if not (turn.not_before and status.reason_to_wait):  # later turns go past such a one
                seen_in_conversation[turn.conversation] += 1
            age = now - status.shown_at
            if turn.place.platform != platform.name or not self._may_update(status, age):
                continue
            if status.progress and turn.id not in positions:  # a run may queue for its slot again
                try:
                    text = activity(self._less_answered(turn, status.progress))
                except Exception as error:
                    status.shown_at = now
                    _note_failure(status, error)
                    continue
                if text != status.shown_text or age >= _ELAPSED_TIME_SECONDS:
                    yield _Update(status, text, urgency=age + _RUNNING_HEAD_START_SECONDS)
            else:
                text = self._waiting_text(status, ahead, positions.get(turn.id))
                if text != status.shown_text:
                    yield _Update(status, text, urgency=age)

    def _less_answered(self, turn: Turn, progress: Progress) -> Progress:
        """Leave out answered requests. A run still lists one while its worker has no free slot."""
        is_answered = self._slots.is_held_by(turn) and not progress.runs_an_allowed_tool_call
        return replace(progress, requests=()) if is_answered else progress

    def _may_update(self, status: _Status, age: float) -> bool:
        if status.is_being_updated or status.was_refused:
            return False
        if status.key and self._limits.is_limited("edit", status.turn.place):
            return False  # the text would be stale by the end of the wait
        return age >= max(_QUIET_SECONDS, backoff(status.failures))

    def _waiting_text(self, status: _Status, ahead: int, position: int | None) -> str:
        if status.reason_to_wait:
            return status.reason_to_wait
        if status.turn.conversation in self._handed_off_conversations:
            return f"**Waiting.** {HANDED_OFF}"
        if ahead:
            requests = "1 request is" if ahead == 1 else f"{ahead} requests are"
            return f"**Waiting:** {requests} ahead in this conversation."
        if position:
            return f"**Waiting:** number {position} in the queue."
        return "**Waiting** to start."

    async def _try_to_publish(self, platform: ChatPlatform, update: _Update) -> None:
        status = update.status
        try:
            await self._publish(platform, status, update.text)
            status.failures = 0
        except StoreError:
            raise
        except Exception as error:
            _note_failure(status, error)
        finally:
            status.is_being_updated = False

    async def _publish(self, platform: ChatPlatform, status: _Status, text: str) -> None:
        turn = status.turn
        db = self._context.db
        status.shown_at = self._clock.monotonic()
        # In a queue of its own, so that it never holds up an answer.
        reply = self._reply(status, text)
        delivery = posts.for_place(self._context, turn.place, reply, f"status:{turn.id}")[-1]
        if not status.key:
            # Posted through the outbox, so that it is deleted even after a restart.
            status.key = delivery.key
            await db.write(turns.add_status_message, turn, replace(delivery, keep=True))
        else:
            message_id = await db.read(outbox.message_id_of, status.key)
            if not message_id:  # the outbox has not posted it yet
                return
            await self._limits.call(
                "edit", turn.place, lambda: platform.edit(turn.place, message_id, delivery.post)
            )
        status.shown_text = text

    def _reply(self, status: _Status, text: str) -> Reply:
        turn = status.turn
        offered = [buttons.stop(turn)]
        elapsed = ""
        if status.progress:
            elapsed = duration(self._clock.monotonic() - status.running_since)
            if status.progress.blocked and status.progress.host:
                offered.append(buttons.move(turn))
        text = paragraphs(render.cause(turn), text)
        return Reply(text, elapsed, buttons=tuple(offered), title=posts.thread_title(turn))


def _note_failure(status: _Status, error: Exception) -> None:
    """No fault in a status message is worth ending the daemon, not even a bug of ours."""
    log.info("status not updated", turn=status.turn.tag, error=str(error))
    status.failures += 1
    status.was_refused = isinstance(error, Refused)


def _queue_order(status: _Status) -> tuple[bool, bool, int]:
    """Running turns first, then those that go to the front, and then the oldest."""
    is_waiting = status.progress is None
    return is_waiting, status.turn.priority is not Priority.FRONT, status.turn.requested_at
