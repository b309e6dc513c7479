"""What an answer may show of other places: only what all its readers could see themselves."""

from __future__ import annotations

from dataclasses import dataclass

from gateway.hub.concurrency import both
from gateway.hub.context import HubContext
from gateway.hub.look_ups import if_it_answers
from gateway.hub.policy.rights import Rights
from gateway.model.chat import Person, Place, PlaceView
from gateway.model.turn import Turn


@dataclass(frozen=True)
class Channel:
    """A channel or a DM, and the asker as they are there. Roles differ from server to server."""

    view: PlaceView
    asker: Person


@dataclass(frozen=True)
class SharedPlace:
    """The place of the answer, when others than the asker read there too."""

    place: Place
    view: PlaceView | None  # None if the platform would not say
    may_have_guests: bool


class Audience:
    def __init__(
        self, context: HubContext, rights: Rights, asker: Person, shared: SharedPlace | None
    ) -> None:
        self._context = context
        self._rights = rights
        self._asker = asker
        self._shared = shared

    @property
    def is_asker_alone(self) -> bool:
        return self._shared is None

    def could_see(self, place: Place) -> bool:
        """A first filter that asks the platform nothing. False means that it must not be shown."""
        return self._rights.serves(place) and (self._is_here(place) or self._may_look_elsewhere)

    async def look_at(self, channel: Place) -> Channel | None:
        """None if the platform does not answer."""
        platform = self._context.platform_of(channel)
        view, asker = await both(
            if_it_answers(self._context, platform.view_of(channel, self._asker.id)),
            if_it_answers(self._context, platform.person(self._asker.id, channel)),
        )
        return Channel(view, asker) if view and asker else None

    def may_see(self, turn: Turn, channel: Channel) -> bool:
        return self.may_see_work(turn.place, turn.repository, channel)

    def may_see_work(self, place: Place, repository: str, channel: Channel) -> bool:
        """Whether its channel and its repository allow showing it. Check `may_see_thread` too."""
        if not channel.view.is_open_to_them or not self._rights.may_use(channel.asker, place):
            return False
        if not self._rights.may_use_repository(channel.asker, place, repository):
            return False
        if not self._shared or self._is_here(place):
            return True
        is_for_some_people = self._is_for_some_people(place, repository)
        return self.may_know_of(place, channel.view) and not is_for_some_people

    def may_know_of(self, place: Place, view: PlaceView) -> bool:
        """Whether all of them can read its channel."""
        if not self._shared or self._is_here(place):
            return view.is_open_to_them
        here = self._shared.view
        is_same_space = here is not None and here.space == view.space
        return (
            view.is_open_to_them and view.is_public and is_same_space and self._may_look_elsewhere
        )

    async def may_read(self, place: Place) -> bool:
        """Whether they may be shown all that was said there."""
        channel = await self.look_at(place.parent) if self.could_see(place) else None
        if not channel or not self._rights.may_use(channel.asker, place):
            return False
        if channel.view.hides_history and not self.is_asker_alone:
            return False
        return self.may_know_of(place, channel.view) and await self.may_see_thread(place)

    async def may_see_thread(self, place: Place) -> bool:
        if not place.thread or (self._shared and place == self._shared.place):
            return True
        look_up = self._context.platform_of(place).view_of(place, self._asker.id)
        view = await if_it_answers(self._context, look_up)
        if not view or not view.is_open_to_them:
            return False
        return self.is_asker_alone or not view.is_private_thread

    def _is_here(self, place: Place) -> bool:
        return self._shared is not None and place.parent == self._shared.place.parent

    @property
    def _may_look_elsewhere(self) -> bool:
        """A public channel is closed to guests, so none of its requests is shown to them."""
        if not self._shared:
            return True
        here = self._shared
        return here.view is not None and not here.may_have_guests and not self._asker.is_guest

    def _is_for_some_people(self, place: Place, repository: str) -> bool:
        """Whether its repository is limited to some users. Other people may be reading here."""
        people = self._context.settings.policy(place.channel, repository).people
        return any(each.users and "*" not in each.users for each in people)


async def audience_in(
    context: HubContext, rights: Rights, place: Place, asker: Person, *, is_private: bool
) -> Audience:
    """Those who read what is posted there. In their DM, or if it `is_private`, only the asker."""
    if is_private:
        return Audience(context, rights, asker, None)
    platform = context.platform_of(place)
    view, has_guests = await both(
        if_it_answers(context, platform.view_of(place, asker.id)),
        if_it_answers(context, platform.has_guests(place)),
    )
    if view and view.is_dm and view.is_open_to_them:
        return Audience(context, rights, asker, None)
    shared = SharedPlace(place, view, may_have_guests=has_guests is not False)
    return Audience(context, rights, asker, shared)
