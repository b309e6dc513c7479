"""Finds the thread that a link or an id means."""

import re
from contextlib import suppress

import discord

from gateway.chat.discord.directory import DiscordDirectory
from gateway.chat.discord.ids import NAME, is_id
from gateway.chat.payloads import Unreadable
from gateway.model.chat import Place

_LINK = re.compile(
    r"https://(?:(?:www|ptb|canary)\.)?discord(?:app)?\.com/channels/(?:[0-9]+|@me)"
    r"(?:/[0-9]+/threads)?"  # as in a forum's side panel
    r"/(?P<channel>[0-9]+)(?:/(?P<message>[0-9]+))?/?(?:[?#].*)?"
)


async def thread_at(directory: DiscordDirectory, reference: str, here: Place) -> Place | None:
    channel, message = here.channel, reference
    if link := _LINK.fullmatch(reference):
        channel, message = link["channel"], link["message"]
    if not is_id(channel) or (message is not None and not is_id(message)):
        return None
    with suppress(discord.NotFound, discord.Forbidden, Unreadable):
        place = (await directory.info(channel)).place
        if place.thread:
            return place
        if message:
            return await _thread_under(directory, Place(NAME, place.channel, message))
    return None


async def _thread_under(directory: DiscordDirectory, place: Place) -> Place | None:
    """Discord reads a thread by its id alone, so a link could pair it with any channel."""
    try:
        found = await directory.info(place.thread)
    except discord.NotFound:  # a message that has no replies, if it is one of this channel
        await directory.partial_channel(place.parent).fetch_message(int(place.thread))
        return place
    return place if found.place == place else None
