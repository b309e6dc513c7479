"""The bot's DMs. It has no scope to open one, but a post to a person's id does that."""

from contextlib import suppress
from dataclasses import replace

from async_lru import alru_cache

from gateway.chat.payloads import Unreadable
from gateway.chat.slack.api import MAX_PAGE_SIZE, SlackApi, SlackRefused
from gateway.chat.slack.ids import NAME, is_user
from gateway.chat.slack.payloads import Channel
from gateway.model.chat import Place

NEW_DM_SECONDS = 1.5  # Slack does not say how soon it lists a DM that a post has opened
_FRESH_SECONDS = 1.0  # shorter than `NEW_DM_SECONDS`, so that a new listing follows that wait


async def bots_channels(api: SlackApi, types: str) -> list[Channel]:
    """Those of these types that the bot is in."""
    pages = api.pages(
        "users.conversations", "channels", types=types, exclude_archived="true", limit=MAX_PAGE_SIZE
    )
    channels = []
    async for page in pages:
        for raw in page:
            with suppress(Unreadable):
                channels.append(Channel.read(raw))
    return [channel for channel in channels if channel.id]


class DirectMessages:
    """Finds the channel of each person's DM.

    Until a DM exists, its place has the person's id as its channel. Such a place keeps working
    after the DM is opened.
    """

    def __init__(self, api: SlackApi) -> None:
        self._api = api
        self._channels: dict[str, str] = {}  # by person; a DM's id never changes
        # A card may go to many people at once, and one listing serves them all.
        self._listing = alru_cache(maxsize=1, ttl=_FRESH_SECONDS)(self._fetch_listing)

    async def close(self) -> None:
        await self._listing.cache_close()
        self._listing.cache_clear()

    async def with_person(self, user: str) -> Place:
        if user not in self._channels:
            with suppress(SlackRefused):
                self._channels.update(await self._listing())
        return Place(NAME, self._channels.get(user, user))

    def note_post(self, place: Place, channel: str) -> None:
        """Slack's answer to a post names the channel that it went to."""
        if is_user(place.channel) and channel:
            self._channels[place.channel] = channel

    async def resolved(self, place: Place) -> Place:
        """The place with its DM's channel id, if there is one. Only a new post needs none."""
        if not is_user(place.channel):
            return place
        return replace(await self.with_person(place.channel), thread=place.thread)

    async def _fetch_listing(self) -> dict[str, str]:
        return {dm.user: dm.id for dm in await bots_channels(self._api, "im")}
