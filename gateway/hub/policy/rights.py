"""Who may do what."""

from __future__ import annotations

from collections.abc import Collection

from gateway.hub.context import HubContext
from gateway.hub.retry import with_retries
from gateway.model.chat import Person, Place
from gateway.model.chat_errors import Refused
from gateway.model.turn import Turn
from gateway.settings import ChannelPolicy

OWN_REQUEST = "Someone else has to approve this: you asked for it, and SELF_APPROVAL is off."
_NO_APPROVER = "Only an approver can answer this."
_ASK_IN_THEIR_CHANNEL = (
    "A channel that works on these files has approvers of its own, and they hold here too."
)


def not_a_user(user: str, *, as_markdown: bool = False) -> str:
    """For someone whom `Rights.may_use` refuses."""
    mark = "`" if as_markdown else ""
    return (
        "You are not allowed to use this bot. To get access, ask its operator to add "
        f"{mark}{user}{mark} to {mark}ALLOWED_USERS{mark}."
    )


class Rights:
    def __init__(self, context: HubContext) -> None:
        self._context = context
        self._settings = context.settings

    async def person(self, user: str, place: Place, attempts: int | None = None) -> Person:
        """Someone whom the platform will not describe counts as an outsider."""
        platform = self._context.platform_of(place)
        try:
            return await with_retries(
                lambda: platform.person(user, place), attempts=attempts, clock=self._context.clock
            )
        except Refused:
            return Person.unknown(user)

    def serves(self, place: Place) -> bool:
        allowed = self._settings.allowed_channels
        return self._is_trusted(place) or not allowed or place.channel in allowed

    def may_use(self, person: Person, place: Place) -> bool:
        if self._is_trusted(place):
            return True
        return self.serves(place) and is_among(person, self._settings.allowed_users)

    def is_admin(self, person: Person, place: Place) -> bool:
        return self._is_trusted(place) or is_among(person, self._settings.admins)

    def may_stop(self, person: Person, turn: Turn) -> bool:
        return person.id == turn.requester or self.is_admin(person, turn.place)

    def repositories_for(self, person: Person, place: Place) -> list[str]:
        """The names of those that they may work in from this place."""
        return [
            name
            for name in self._settings.repositories()
            if self.may_use_repository(person, place, name)
        ]

    def may_use_repository(self, person: Person, place: Place, name: str) -> bool:
        policy = self._settings.policy(place.channel, name)
        return not policy.problem and not self._closed_to(person, policy, place)

    def why_not_use_repository(self, person: Person, turn: Turn) -> str:
        """Empty if they may see and change the files that the turn works on. Plain text."""
        policy = self._settings.policy_of(turn)
        if policy.problem:
            return policy.problem
        closed = self._closed_to(person, policy, turn.place)
        if not closed:
            return ""
        return (
            f"You may not use the repository {closed}. To get access, ask the operator to add "
            f"{person.id} to its users. {self.what_they_may_use(person, turn.place)}"
        )

    def what_they_may_use(self, person: Person, place: Place) -> str:
        if names := self.repositories_for(person, place):
            return f"You may use: {', '.join(names)}."
        return "No repository is open to you here."

    def why_not_approve(self, person: Person, turn: Turn) -> str:
        """Empty if they may answer the turn's cards."""
        if self._is_trusted(turn.place):
            return ""
        if refusal := self._why_no_approver(person, turn):
            return refusal
        if person.id == turn.requester and not self._settings.self_approval:
            return OWN_REQUEST
        return ""

    def needs_no_approver(self, turn: Turn) -> bool:
        """Whether its requester may answer its cards, as far as is plain without a look-up."""
        if not self.why_not_approve(Person(turn.requester, "", outsider=True), turn):
            return True
        return self._settings.self_approval and not self._named_approvers(turn)

    def possible_approvers(self, turn: Turn) -> list[str]:
        """Entries of the settings that include everyone who may answer the turn's cards."""
        policy = self._settings.policy_of(turn)
        users = [name for people in policy.people for name in people.users]
        here = policy.approvers or self._settings.allowed_users
        return [*self._named_approvers(turn), *here, *(users if "*" in here else ())]

    def _named_approvers(self, turn: Turn) -> list[str]:
        policy = self._settings.policy_of(turn)
        of_repositories = [name for people in policy.people for name in people.approvers]
        return [*of_repositories, *policy.approvers_elsewhere, *policy.approvers]

    def _why_no_approver(self, person: Person, turn: Turn) -> str:
        policy = self._settings.policy_of(turn)
        if policy.problem:
            return policy.problem
        for people in policy.people:
            if people.approvers and not is_among(person, people.approvers):
                return f"Only an approver of the repository {people.repository} can answer this."

        is_approver_here = is_among(person, policy.approvers or self._settings.allowed_users)
        if not policy.approvers_elsewhere:
            if not is_approver_here:
                return _NO_APPROVER
        elif not self._approves_for_other_channel(person, turn, policy, is_approver_here):
            return _ASK_IN_THEIR_CHANNEL if is_approver_here else _NO_APPROVER

        # To be named an approver is enough. Anyone else must be a user of the repository.
        if is_among(person, set(self._named_approvers(turn)) - {"*"}):
            return ""
        return self.why_not_use_repository(person, turn)

    def _approves_for_other_channel(
        self, person: Person, turn: Turn, policy: ChannelPolicy, is_approver_here: bool
    ) -> bool:
        """Another channel's approvers narrow what may be done here, and never widen it."""
        if is_among(person, policy.approvers_elsewhere):
            return is_approver_here or self._would_need_nobody_else(turn, policy.approvers)
        # Those whom APPROVERS names still answer for others, as the operator has chosen.
        is_named = is_among(person, set(self._settings.approvers) - {"*"})
        return is_approver_here and is_named and person.id != turn.requester

    def _would_need_nobody_else(self, turn: Turn, approvers: Collection[str]) -> bool:
        """Whether these approvers alone would let its requester answer."""
        is_approver = not approvers or "*" in approvers or turn.requester in approvers
        return is_approver and self._settings.self_approval

    def _closed_to(self, person: Person, policy: ChannelPolicy, place: Place) -> str:
        """The name of a repository that the policy reaches and they may not use, if any."""
        if self._is_trusted(place):
            return ""
        for people in policy.people:
            if people.users and not is_among(person, people.users):
                return people.repository
        return ""

    def _is_trusted(self, place: Place) -> bool:
        return self._context.platform_of(place).trusts_everyone


def is_among(person: Person, names: Collection[str]) -> bool:
    """An outsider counts only when named by their own id, and never through `*` or a group."""
    if person.id in names:
        return True
    if person.outsider:
        return False
    if "*" in names and not person.of_other_server:
        return True
    return any(group in names for group in person.groups)
