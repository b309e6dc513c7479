"""Who and what Slack's ids stand for."""

from __future__ import annotations

import asyncio

import structlog
from async_lru import alru_cache
from cachetools import TTLCache

from gateway.chat.slack.api import SlackApi, SlackRefused
from gateway.chat.slack.ids import BotIdentity, is_user, is_user_group
from gateway.chat.slack.payloads import Channel, LookUp, User, UserGroup
from gateway.model.chat import Named, Person

log = structlog.get_logger()

_FRESH_SECONDS = 55  # from Slack's answer; with the request's own time, under a minute
_MAX_CHANNELS_REMEMBERED = 1000


class SlackDirectory:
    """Looks up people, channels and user groups."""

    def __init__(self, api: SlackApi, rights_by_group: bool) -> None:
        self._api = api
        self._rights_by_group = rights_by_group
        # One request serves everyone who asks while its answer is fresh. A failure is not kept.
        self._lookup = alru_cache(maxsize=None, ttl=_FRESH_SECONDS)(self._fetch)
        self._recent_channels: TTLCache[str, Channel] = TTLCache(
            _MAX_CHANNELS_REMEMBERED, _FRESH_SECONDS
        )

    async def close(self) -> None:
        await self._lookup.cache_close()
        self._lookup.cache_clear()

    async def person(self, user_id: str, me: BotIdentity) -> Person:
        """Someone whom Slack will not describe counts as an outsider."""
        if self._rights_by_group:
            groups, user = await asyncio.gather(self._groups(), self._user(user_id))
        else:
            groups, user = (), await self._user(user_id)
        return Person(
            id=user_id,
            name=_display_name(user) or user_id,
            groups=frozenset(group.id for group in groups if user_id in group.users),
            outsider=not _is_member(user, me),
            timezone=user.tz,
            has_left=user.deleted,
        )

    async def who_is(self, entry: str) -> Named | None:
        if is_user(entry):
            user = await self._user(entry)
            name = _display_name(user)
            return Named(name, (entry,)) if name and not user.deleted else None
        if is_user_group(entry) and (group := await self._group(entry)):
            return Named(group.handle, group.users, is_group=True)
        return None

    async def is_human(self, user_id: str) -> bool:
        """Someone whom Slack will not describe counts as a bot."""
        user = await self._user(user_id)
        return bool(_display_name(user)) and not (user.is_bot or user.is_app_user)

    async def sees_public_channels(self, user_id: str, me: BotIdentity) -> bool:
        """Guests do not, nor do those who belong only to other workspaces of the organisation."""
        user = await self._user(user_id)
        teams = [user.team_id, *(user.enterprise_user.teams if user.enterprise_user else ())]
        return _is_member(user, me) and me.team in teams

    async def channel(self, channel_id: str) -> Channel:
        """One that Slack will not describe has no id, and counts as private."""
        answer = await self._lookup("conversations.info", channel=channel_id)
        return answer.channel

    def channel_if_known(self, channel_id: str) -> Channel:
        """The same without a request, so only if it was looked up within the last minute."""
        return self._recent_channels.get(channel_id) or Channel()

    async def user_name(self, user_id: str) -> str:
        """Empty if Slack will not describe them."""
        return _display_name(await self._user(user_id))

    async def group_handle(self, group_id: str) -> str:
        """Empty if it is not known. Groups are listed only if some right depends on one."""
        group = await self._group(group_id) if self._rights_by_group else None
        return group.handle if group else ""

    async def _user(self, user_id: str) -> User:
        answer = await self._lookup("users.info", user=user_id)
        return answer.user

    async def _groups(self) -> tuple[UserGroup, ...]:
        answer = await self._lookup("usergroups.list", include_users="true")
        return answer.usergroups

    async def _group(self, group_id: str) -> UserGroup | None:
        return next((group for group in await self._groups() if group.id == group_id), None)

    async def _fetch(self, method: str, **params: str) -> LookUp:
        """Ask Slack. A refusal gives an empty answer, which is cached like any other."""
        try:
            answer = LookUp.read(await self._api.get(method, **params))
        except SlackRefused as error:
            if method == "users.info" and error.code == "missing_scope":
                log.warning("everyone counts as a guest", reason=str(error))
            return LookUp()
        if answer.channel.id:
            self._recent_channels[answer.channel.id] = answer.channel
        return answer


def _display_name(user: User) -> str:
    return user.profile.display_name or user.profile.real_name or user.name


def _is_member(user: User, me: BotIdentity) -> bool:
    """Whether the user is a full member of the bot's workspace, or of its Enterprise Grid."""
    if user.deleted or user.is_guest:
        return False
    if user.is_bot:  # some of a bot's posts, such as its uploads, have no mark of a bot
        return False
    if user.team_id == me.team:
        return True
    return user.enterprise_user is not None and user.enterprise_user.enterprise_id == me.enterprise
