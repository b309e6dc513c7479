"""Who may do what."""

from __future__ import annotations

from collections.abc import Collection

from gateway.hub.context import HubContext
from gateway.hub.retry import with_retries
from gateway.model.chat import Person, Place, Refused


def _named(person: Person, names: Collection[str]) -> bool:
    """A guest or an outsider counts only when named by their own id."""
    if person.id in names:
        return True
    return not person.outsider and ("*" in names or not person.groups.isdisjoint(names))


class Rights:
    def __init__(self, core: HubContext) -> None:
        self._settings = core.settings
        self._clock = core.clock
        self._platforms = core.platforms
        self._trusted = core.console is not None

    async def person(self, user: str, place: Place, attempts: int | None = None) -> Person:
        platform = self._platforms[place.platform]
        try:
            return await with_retries(self._clock, lambda: platform.person(user, place), attempts)
        except Refused:
            return Person(user, user, outsider=True)

    def serves(self, place: Place) -> bool:
        channels = self._settings.allowed_channels
        return self._trusted or not channels or place.channel in channels

    def is_admin(self, person: Person) -> bool:
        return self._trusted or _named(person, self._settings.admins)

    def may_use(self, person: Person, place: Place) -> bool:
        return self._trusted or (
            self.serves(place) and _named(person, self._settings.allowed_users)
        )

    def may_stop(self, person: Person, requester: str) -> bool:
        return person.id == requester or self.is_admin(person)

    def why_not_approve(self, person: Person, place: Place, requester: str) -> str:
        if self._trusted:
            return ""
        approvers = self._settings.policy(place.channel).approvers
        if not _named(person, approvers or self._settings.allowed_users):
            return "Only an approver can answer this. The operator names them in APPROVERS."
        if person.id == requester and not self._settings.self_approval:
            return "Someone else has to approve this: you asked for it, and SELF_APPROVAL is off."
        return ""
