"""Who may do what."""

from __future__ import annotations

from collections.abc import Collection

from gateway.hub.context import HubContext
from gateway.hub.retry import with_retries
from gateway.model.chat import Person, Place, Refused
from gateway.model.turn import Turn

NOT_YOURS_TO_STOP = "That is someone else's request. Only they or an admin can stop it."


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
            return Person(user, user, outsider=True)

    def serves(self, place: Place) -> bool:
        allowed = self._settings.allowed_channels
        return self._is_trusted(place) or not allowed or place.channel in allowed

    def may_use(self, person: Person, place: Place) -> bool:
        if self._is_trusted(place):
            return True
        return self.serves(place) and _is_among(person, self._settings.allowed_users)

    def is_admin(self, person: Person, place: Place) -> bool:
        return self._is_trusted(place) or _is_among(person, self._settings.admins)

    def may_stop(self, person: Person, turn: Turn) -> bool:
        return person.id == turn.requester or self.is_admin(person, turn.place)

    def why_not_approve(self, person: Person, turn: Turn) -> str:
        """Empty if they may answer the turn's cards."""
        if self._is_trusted(turn.place):
            return ""
        approvers = self._settings.policy_of(turn).approvers
        if not _is_among(person, approvers or self._settings.allowed_users):
            return "Only an approver can answer this. The operator names them in APPROVERS."
        if person.id == turn.requester and not self._settings.self_approval:
            return "Someone else has to approve this: you asked for it, and SELF_APPROVAL is off."
        return ""

    def _is_trusted(self, place: Place) -> bool:
        return self._context.platform_of(place).trusts_everyone


def _is_among(person: Person, names: Collection[str]) -> bool:
    """An outsider counts only when named by their own id, and never through `*` or a group."""
    if person.id in names:
        return True
    if person.outsider:
        return False
    if "*" in names and not person.of_other_server:
        return True
    return any(group in names for group in person.groups)
