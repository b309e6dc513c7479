"""Finds the people who may answer a turn's cards, or act as its admins. `Rights` has the rules."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from gateway.hub.arguments import says_all
from gateway.hub.context import HubContext
from gateway.hub.look_ups import LookUps
from gateway.hub.policy.card_replies import DENY_COMMAND
from gateway.hub.policy.rights import OWN_REQUEST, Rights
from gateway.model.chat import Named, Person
from gateway.model.turn import Turn, TurnKind
from gateway.store import card_posts, directors, open_cards, overview, people
from gateway.store.approvals import Approval
from gateway.text import one_line

_MOST_LOOKED_UP = 30
_MOST_NAMED = 5
_HAS_DIRECTED = (
    "Someone else has to approve this: you told the agent what to do, and SELF_APPROVAL is off."
)
_ANY_COLLEAGUE = Person("", "")


@dataclass(frozen=True, kw_only=True)
class Eligible:
    """The people who may do something, as far as they could be found."""

    people: tuple[Person, ...] = ()
    # The names of the groups whose members all may, by their entry. Some members may be unknown.
    groups: Mapping[str, str] = field(default_factory=dict)
    is_everyone: bool = False  # `*`: any other member of the team may, so there is nobody to name

    def in_words(self) -> str:
        """Plain text, such as "bob or carol". Empty if nobody was found."""
        if self.is_everyone:
            return "anyone else on the team"
        names = [person.name for person in self.people]
        return list_of(names or [f"anyone in {name}" for name in self.groups.values()], "or")

    def to_ask(self, setting: str) -> str:
        """A sentence in plain text."""
        names = self.in_words()
        return f"Ask {names}." if names else f"The operator names them in {setting}."


def list_of(names: Sequence[str], joiner: str) -> str:
    shown = [one_line(name, 60) for name in names]
    if len(shown) > _MOST_NAMED:
        shown[_MOST_NAMED - 1 :] = [f"{len(shown) - _MOST_NAMED + 1} others"]
    if len(shown) < 2:
        return "".join(shown)
    return f"{', '.join(shown[:-1])} {joiner} {shown[-1]}"


def has_admins(context: HubContext, turn: Turn) -> bool:
    return context.platform_of(turn.place).trusts_everyone or bool(context.settings.admins)


class Approvers:
    def __init__(self, context: HubContext, rights: Rights) -> None:
        self._context = context
        self._settings = context.settings
        self._rights = rights

    async def why_not_answer(
        self, person: Person, turn: Turn, approval: Approval, *, denies: bool = False
    ) -> str:
        """Empty if they may. Plain text."""
        seen = _as_seen_by(person, turn, await self._context.db.read(directors.of_turn, turn))
        permits_nothing = denies or approval.is_question
        if permits_nothing and person.id == seen.requester:
            return ""
        refusal = self._rights.why_not_approve(person, seen)
        return _HAS_DIRECTED if refusal == OWN_REQUEST and seen != turn else refusal

    async def whom_to_ask(self, turn: Turn) -> str:
        """A sentence in plain text, to follow the refusal of an answer."""
        eligible = await self.of(turn)
        if not eligible.in_words() and await self.were_ruled_out_by_directing(turn):
            return f"Nobody else can, so {turn.requester_name} has to stop this turn and ask again."
        return eligible.to_ask("APPROVERS")

    async def were_ruled_out_by_directing(self, turn: Turn) -> bool:
        """Whether some approvers count as its requesters, and so may not allow."""
        directing = await self._context.db.read(directors.of_turn, turn)
        return bool(directing) and not self._settings.self_approval

    async def lets_in(self, person: Person, turn: Turn) -> bool:
        """Whether the turn only answers or lists their cards, which any approver may do."""
        message = turn.message
        is_private = message is not None and message.is_answered_privately
        if is_private and turn.command == "status" and says_all(turn.text):
            return await self._has_a_card_waiting(person, turn.place.platform)
        if not message or not (turn.kind is TurnKind.ANSWER or turn.command == DENY_COMMAND):
            return False
        db = self._context.db
        if await db.read(card_posts.has_had_copy, message):
            return True
        for card in await db.read(open_cards.above, message):
            if not await self.why_not_answer(person, card.turn, card.approval, denies=True):
                return True
        return False

    async def _has_a_card_waiting(self, person: Person, platform: str) -> bool:
        for item in await self._context.db.read(overview.items, platform, self._context.owner):
            if person.id in item.copies:
                return True
            if item.card and not await self.why_not_answer(person, item.turn, item.card):
                return True
        return False

    async def requester_may_allow(self, turn: Turn, look_ups: LookUps) -> bool | None:
        """None if the platform would not say who they are."""
        if self._rights.needs_no_approver(turn):
            return True
        if not self._settings.self_approval:
            return False
        found = await self._people([turn.requester], turn, look_ups)
        return not self._rights.why_not_approve(found[0], turn) if found else None

    async def of(self, turn: Turn, look_ups: LookUps | None = None) -> Eligible:
        """Those who may allow what the turn asks for."""
        directing = await self._context.db.read(directors.of_turn, turn)
        may_allow = partial(self._may_allow, turn=turn, directing=directing)
        entries = self._rights.possible_approvers(turn)
        return await self._among(entries, may_allow, turn, look_ups)

    async def admins_of(self, turn: Turn) -> Eligible:
        """The admins among those who may allow what the turn asks for."""
        directing = await self._context.db.read(directors.of_turn, turn)

        def is_both(person: Person) -> bool:
            may_allow = self._may_allow(person, turn, directing)
            return may_allow and self._rights.is_admin(person, turn.place)

        return await self._among(self._settings.admins, is_both, turn, None)

    async def whom_to_ask_as_admin(self, turn: Turn) -> str:
        """A sentence in plain text, to follow a refusal of what only admins may do."""
        is_admin = partial(self._rights.is_admin, place=turn.place)
        return (await self._among(self._settings.admins, is_admin, turn, None)).to_ask("ADMINS")

    async def not_theirs_to(self, verb: str, turn: Turn) -> str:
        """The refusal for someone who may not stop or undo the turn. Plain text."""
        entries = [turn.requester, *self._settings.admins]
        may_stop = partial(self._rights.may_stop, turn=turn)
        names = (await self._among(entries, may_stop, turn, None)).in_words()
        refusal = f"That is someone else's request. Only they or an admin can {verb} it."
        return f"{refusal} Ask {names}." if names else refusal

    def _may_allow(self, person: Person, turn: Turn, directing: Sequence[str]) -> bool:
        return not self._rights.why_not_approve(person, _as_seen_by(person, turn, directing))

    async def _among(
        self,
        entries: Iterable[str],
        qualifies: Callable[[Person], bool],
        turn: Turn,
        look_ups: LookUps | None,
    ) -> Eligible:
        look_ups = look_ups or LookUps(self._context.clock)
        platform = self._context.platform_of(turn.place)
        named = await look_ups.each(
            (entry for entry in entries if entry != "*"),
            lambda entry: platform.who_is(entry, turn.place),
        )
        candidates = await self._people(await self._members(named.values(), turn), turn, look_ups)

        def qualifies_whole(group: str) -> bool:
            members = [each for each in candidates if group in each.groups]
            others = [each for each in members if each.id != turn.requester]
            any_member = replace(_ANY_COLLEAGUE, groups=frozenset({group}))
            is_requester_alone = bool(members) and not others
            return not is_requester_alone and all(map(qualifies, [any_member, *others]))

        return Eligible(
            people=tuple(filter(qualifies, candidates)),
            groups={
                entry: whom.name
                for entry, whom in named.items()
                if whom.is_group and qualifies_whole(entry)
            },
            is_everyone=qualifies(_ANY_COLLEAGUE),
        )

    async def _members(self, named: Iterable[Named], turn: Turn) -> list[str]:
        """A group's list may be incomplete, so whoever we have lately seen is looked at too."""
        people_first = sorted(named, key=lambda whom: whom.is_group)
        ids = [member for whom in people_first for member in whom.members]
        if any(whom.is_group for whom in people_first):
            read = self._context.db.read
            ids += await read(people.recently_seen, turn.place.platform, _MOST_LOOKED_UP)
        return list(dict.fromkeys(ids))[:_MOST_LOOKED_UP]

    async def _people(self, ids: Iterable[str], turn: Turn, look_ups: LookUps) -> list[Person]:
        platform = self._context.platform_of(turn.place)
        found = await look_ups.each(ids, lambda user: platform.person(user, turn.place))
        return list(found.values())


def _as_seen_by(person: Person, turn: Turn, directing: Sequence[str]) -> Turn:
    """Whoever has directed the turn counts as its requester."""
    return replace(turn, requester=person.id) if person.id in directing else turn
