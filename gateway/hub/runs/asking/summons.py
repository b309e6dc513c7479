"""Works out how a card reaches its approvers: by a mention where it is, or by DM."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from gateway.hub.context import HubContext
from gateway.hub.look_ups import LookUps, Patience
from gateway.hub.output.delivery.lost_copies import NOBODY_REACHED
from gateway.hub.policy.approvers import Approvers, Eligible, list_of
from gateway.model.chat import Person, Place
from gateway.model.turn import Turn
from gateway.store import card_posts, people
from gateway.store.approvals import Approval
from gateway.text import escaped

MOST_TOLD = 10
_NEEDS_APPROVER = "**Someone else has to approve this.**"
_NOBODY_MAY = (
    "**Someone else has to approve this, and I found nobody who can.** "
    "Press `Deny` to withdraw it, and ask the operator to check `APPROVERS`."
)
_ALL_HAVE_DIRECTED = (
    "**Nobody can allow this:** its approvers have told the agent what to do, and `SELF_APPROVAL` "
    "is off. Send `!stop`, and ask again with what they said."
)


@dataclass(frozen=True, kw_only=True)
class Summons:
    """How a card's approvers are told of it. All is empty if the requester can answer alone."""

    line: str = ""  # who was told, or what to do. It stays on the card after the answer.
    mentions: tuple[str, ...] = ()
    dms: Mapping[Person, Place] = field(default_factory=dict)
    is_unsure: bool = False  # nobody is told, and a look-up that failed may be why

    @property
    def needs_approver(self) -> bool:
        return bool(self.line)


UNSURE = Summons(
    line="**This may need an approver.** I am finding out who can answer it.", is_unsure=True
)


class Summoner:
    def __init__(self, context: HubContext, approvers: Approvers) -> None:
        self._context = context
        self._approvers = approvers

    async def in_a_hurry(self, turn: Turn) -> Summons:
        """For a card that waits to be posted."""
        return await self._summons(turn, LookUps(self._context.clock), has_moved=False)

    async def patiently(self, turn: Turn, card: Approval) -> Summons:
        """For a card that is out already."""
        look_ups = LookUps(self._context.clock, Patience.PATIENT)
        has_moved = await self._context.db.read(card_posts.has_moved, card.id, turn.place)
        return await self._summons(turn, look_ups, has_moved=has_moved)

    async def _summons(self, turn: Turn, look_ups: LookUps, *, has_moved: bool) -> Summons:
        may_allow = await self._approvers.requester_may_allow(turn, look_ups)
        if may_allow:
            return Summons()
        if may_allow is None and look_ups.has_gaps:
            return UNSURE
        eligible = await self._approvers.of(turn, look_ups)
        if has_moved or await self._context.db.read(people.is_dm, turn.place):
            summons = await self._by_dm(eligible.people, turn, look_ups)
        else:
            summons = await self._in_channel(eligible, turn, look_ups)
        if summons:
            return summons
        if look_ups.has_gaps:
            return UNSURE
        if eligible.in_words():
            return Summons(line=f"{_NEEDS_APPROVER} {NOBODY_REACHED}")
        if await self._approvers.were_ruled_out_by_directing(turn):
            return Summons(line=_ALL_HAVE_DIRECTED)
        return Summons(line=_NOBODY_MAY)

    async def _in_channel(
        self, eligible: Eligible, turn: Turn, look_ups: LookUps
    ) -> Summons | None:
        platform = self._context.platform_of(turn.place)
        views = await look_ups.each(
            eligible.people, lambda person: platform.view_of(turn.place, person.id)
        )
        present = tuple(person for person, view in views.items() if view.is_open_to_them)
        if present or eligible.is_everyone or await self._group_can_see(eligible, turn, look_ups):
            mentions = (*eligible.groups, *(person.id for person in present))
            whom = escaped(replace(eligible, people=present).in_words())
            return Summons(line=f"For {whom} to approve.", mentions=mentions[:MOST_TOLD])
        # One whose view did not come in time is asked about again, before they are sent anything.
        absent = list(views) if look_ups.patience is Patience.HURRIED else eligible.people
        return await self._by_dm(absent, turn, look_ups)

    async def _group_can_see(self, eligible: Eligible, turn: Turn, look_ups: LookUps) -> bool:
        """With none of its members known, a mention still works outside a private thread."""
        if eligible.people or not eligible.groups:
            return False
        platform = self._context.platform_of(turn.place)
        views = await look_ups.each([turn.requester], partial(platform.view_of, turn.place))
        return not any(view.is_private_thread for view in views.values())

    async def _by_dm(
        self, approvers: Sequence[Person], turn: Turn, look_ups: LookUps
    ) -> Summons | None:
        platform = self._context.platform_of(turn.place)
        dms = await look_ups.each(approvers[:MOST_TOLD], lambda person: platform.dm_with(person.id))
        if not dms:
            return None
        names = escaped(list_of([person.name for person in dms], "or"))
        return Summons(line=f"For {names} to approve, by DM.", dms=dms)
