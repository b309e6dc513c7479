"""All that a queued turn waits for before it may start. No slot is held during a long wait."""

from __future__ import annotations

from collections.abc import Mapping

from gateway.disk import problem_with_room
from gateway.hub.context import HubContext
from gateway.hub.errors import Rejected
from gateway.hub.intake.catchup import CatchUp
from gateway.hub.output.activity import WAITING_FOR_ANSWER
from gateway.hub.output.status_messages import StatusMessages
from gateway.hub.policy.slots import Slot
from gateway.hub.runs.asking.approvals import Approvals
from gateway.hub.turns.admission import Admission
from gateway.model.chat import Person
from gateway.model.turn import Turn
from gateway.store import queue

_DISK_POLL_SECONDS = 5
_MUTING = ("mute", "unmute")


class Waits:
    def __init__(
        self,
        *,
        context: HubContext,
        admission: Admission,
        approvals: Approvals,
        status: StatusMessages,
        catch_ups: Mapping[str, CatchUp],
    ) -> None:
        self._context = context
        self._admission = admission
        self._approvals = approvals
        self._status = status
        self._catch_ups = catch_ups

    async def until_admitted(self, turn: Turn, slot: Slot) -> Person | None:
        """Returns the turn's requester once it holds its slot, or None if it may not start now."""
        if turn.is_parked:
            self._status.show_waiting(turn, WAITING_FOR_ANSWER)
            await self._approvals.wait_while_parked(turn)
            self._status.show_waiting(turn)
        await self._for_catch_up(turn)
        await slot.take()
        if await self._may_be_muted_soon(turn):
            return None  # it is taken again after that command
        async with slot.lent_if_slow():
            await self._for_disk(turn)
            return await self._admission.admit(turn)

    async def _for_catch_up(self, turn: Turn) -> None:
        """An older message may have been missed, and would have to run first."""
        if turn.resumed or turn.starts_thread:  # nothing can come before these
            return
        catch_up = self._catch_ups[turn.place.platform]
        await catch_up.wait_until_read(turn.place, whole_channel=turn.shares_channel)

    async def _may_be_muted_soon(self, turn: Turn) -> bool:
        """Whether a `!mute` or `!unmute` still waits, which decides if this message is for us."""
        if not turn.message or turn.message.is_to_bot:
            return False
        db = self._context.db
        return bool(await db.read(queue.next_instant, turn.owner, turn.conversation, _MUTING))

    async def _for_disk(self, turn: Turn) -> None:
        context = self._context
        while problem := problem_with_room(context.settings.data_dir):
            if not context.platform_of(turn.place).shows_status:  # it would wait unseen
                raise Rejected(f"Not started: {problem}.")
            self._status.show_waiting(turn, f"**Waiting:** {problem}.")
            await context.clock.sleep(_DISK_POLL_SECONDS)
            self._status.show_waiting(turn)
