"""Checks Discord's payloads before discord.py parses them, since it raises on many valid ones."""

from collections.abc import Callable
from functools import partial
from typing import Any

import discord
from discord.http import Route

from gateway.chat.discord import payloads
from gateway.chat.payloads import skipped_if_unreadable
from gateway.model.chat_errors import ChatError

_EVENTS: dict[str, type[payloads.DiscordPayload]] = {
    "MESSAGE_CREATE": payloads.DiscordMessage,
    "MESSAGE_UPDATE": payloads.DiscordMessage,
    "MESSAGE_DELETE": payloads.Deletion,
    "MESSAGE_DELETE_BULK": payloads.BulkDeletion,
    "INTERACTION_CREATE": payloads.Interaction,
    "GUILD_CREATE": payloads.Guild,
    "GUILD_UPDATE": payloads.Guild,
    "GUILD_ROLE_CREATE": payloads.RoleEvent,
    "GUILD_ROLE_UPDATE": payloads.RoleEvent,
    "CHANNEL_CREATE": payloads.Channel,
    "CHANNEL_UPDATE": payloads.Channel,
    "THREAD_CREATE": payloads.ThreadEvent,
    "THREAD_UPDATE": payloads.ThreadEvent,
    "THREAD_LIST_SYNC": payloads.ThreadSync,
}
# A page of history is not screened here, since `DiscordHistory` has to know how long it was.
_ANSWERS: dict[str, type[payloads.DiscordPayload]] = {
    # Our own post comes back with the message that it replies to.
    "POST /channels/{channel_id}/messages": payloads.DiscordMessage,
    "PATCH /channels/{channel_id}/messages/{message_id}": payloads.DiscordMessage,
    "GET /channels/{channel_id}/messages/{message_id}": payloads.DiscordMessage,
    "GET /channels/{channel_id}": payloads.Channel,
    "GET /channels/{channel_id}/threads/archived/public": payloads.ThreadList,
    "GET /channels/{channel_id}/users/@me/threads/archived/private": payloads.ThreadList,
    "GET /guilds/{guild_id}": payloads.Guild,
    "GET /guilds/{guild_id}/threads/active": payloads.ThreadList,
    "GET /guilds/{guild_id}/members/{member_id}": payloads.Member,
    "GET /users/{user_id}": payloads.User,
    "POST /users/@me/channels": payloads.Channel,
}
_CHANNEL_LIST = "GET /guilds/{guild_id}/channels"


def screen_payloads(client: discord.Client) -> None:
    """From now on the client parses only what `payloads` has read, and skips any other event.

    It dispatches `message_lost` for a new message that it skips. A request whose answer cannot be
    read raises `Unreadable`.
    """
    parsers = client._connection.parsers
    for event, parse in parsers.items():
        if event != "READY":  # without it the connection is of no use, so its error may end that
            parsers[event] = partial(_parse_event, client, event, parse)

    request = client.http.request

    async def screened_request(route: Route, **arguments: Any) -> Any:
        return _screened_answer(route, await request(route, **arguments))

    client.http.request = screened_request  # type: ignore[method-assign]


def _parse_event(
    client: discord.Client, event: str, parse: Callable[[Any], None], payload: object
) -> None:
    with skipped_if_unreadable("a Discord event", kind=event):
        shape = _EVENTS.get(event)
        parse(shape.read(payload).for_library() if shape else payload)
        return
    if event == "MESSAGE_CREATE":
        client.dispatch("message_lost")


def _screened_answer(route: Route, answer: object) -> object:
    request = f"{route.method} {route.path}"
    if request == _CHANNEL_LIST:
        return payloads.ChannelList.read({"channels": answer}).for_library()["channels"]
    if request not in _ANSWERS:
        return answer
    if isinstance(answer, str):  # such as a proxy's page, which says nothing of what we asked for
        raise ChatError("Discord's answer was not JSON")
    return _ANSWERS[request].read(answer).for_library()
