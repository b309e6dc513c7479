"""Who can read a place in Slack, and whether the bot can post there."""

from contextlib import suppress

from async_lru import alru_cache

from gateway.chat.slack.api import MAX_PAGE_SIZE, SlackApi, SlackRefused
from gateway.chat.slack.directory import SlackDirectory
from gateway.chat.slack.ids import BotIdentity, is_dm, is_user
from gateway.chat.slack.payloads import LookUp
from gateway.chat.slack.refusals import place_refusal
from gateway.model.chat import Place, PlaceView
from gateway.model.chat_errors import ChatError

_FRESH_SECONDS = 55
_MAX_USER_PAGES = 5  # Slack allows 20 a minute


class PlaceViews:
    def __init__(self, api: SlackApi, directory: SlackDirectory) -> None:
        self._api = api
        self._directory = directory
        self._has_too_many_people = False
        self._members = alru_cache(maxsize=None, ttl=_FRESH_SECONDS)(self._fetch_members)
        self._guests = alru_cache(maxsize=1, ttl=_FRESH_SECONDS)(self._fetch_guests)

    async def close(self) -> None:
        await self._members.cache_close()
        await self._guests.cache_close()
        self._members.cache_clear()
        self._guests.cache_clear()

    async def view_of(self, me: BotIdentity, place: Place, user: str) -> PlaceView:
        """A channel that is closed to them is not named, since they may not know of it."""
        if is_user(place.channel):
            return _view_of_dm(place.channel == user)
        channel = await self._directory.channel(place.channel)
        if is_dm(place.channel):
            return _view_of_dm(channel.user == user)

        is_public = not (channel.is_private or channel.is_mpim)
        is_open = is_public and await self._directory.sees_public_channels(user, me)
        if channel.id and not is_open:
            with suppress(SlackRefused):
                is_open = user in await self._members(channel.id)

        if channel.is_mpim:
            name = "a group DM"
        elif is_open and channel.name:
            name = f"#{channel.name}"
        else:
            name = "a channel" if is_public else "a private channel"
        return PlaceView(name=name, is_open_to_them=is_open, is_public=is_public)

    async def has_guests(self, place: Place) -> bool:
        """Whether anyone reads the place who cannot see this workspace's public channels.

        Those are guests, and readers from other workspaces. It is also true if Slack does not tell.
        """
        with suppress(ChatError):
            channel = await self._directory.channel(place.channel)
            is_connected = channel.is_ext_shared or channel.is_pending_ext_shared
            is_shared = is_connected or channel.is_org_shared
            if channel.id and not is_shared and (guests := await self._guests()) is not None:
                return bool(guests and guests & await self._members(channel.id))
        return True

    def check_posting(self, place: Place) -> None:
        """Goes by a recent look-up, if there was one. Otherwise the post itself finds out."""
        channel = self._directory.channel_if_known(place.channel)
        applies = {
            "is_archived": channel.is_archived,
            "restricted_action_read_only_channel": channel.is_read_only,
            "restricted_action_thread_only_channel": channel.is_thread_only and not place.thread,
            "restricted_action_non_threadable_channel": channel.is_non_threadable and place.thread,
        }
        for code, does_apply in applies.items():
            if does_apply:
                raise place_refusal(place, code)  # as Slack would refuse the post

    async def _fetch_members(self, channel_id: str) -> frozenset[str]:
        pages = self._api.pages(
            "conversations.members", "members", channel=channel_id, limit=MAX_PAGE_SIZE
        )
        return frozenset([str(member) async for page in pages for member in page])

    async def _fetch_guests(self) -> frozenset[str] | None:
        """The workspace's guests, or None if it has too many people to go through."""
        if self._has_too_many_people:
            return None
        guests: set[str] = set()
        pages_read = 0
        async for page in self._api.pages("users.list", "members", limit=MAX_PAGE_SIZE):
            pages_read += 1
            if pages_read > _MAX_USER_PAGES:
                self._has_too_many_people = True
                return None
            users = LookUp.read({"members": page}).members
            guests |= {user.id for user in users if user.is_guest and not user.deleted}
        return frozenset(guests)


def _view_of_dm(is_theirs: bool) -> PlaceView:
    return PlaceView(name="a DM", is_open_to_them=is_theirs, is_public=False, is_dm=True)
