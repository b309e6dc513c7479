"""Turns the mentions, dates and links in a text into what Slack shows for them."""

from __future__ import annotations

import asyncio
import re

from gateway.chat.slack.directory import SlackDirectory
from gateway.chat.slack.encoding import unescape
from gateway.model.chat_errors import ChatError, Fatal

_MAX_LOOKUPS = 50  # for one text; further mentions keep their ids
_GROUP_NAME_SECONDS = 2  # a group whose look-up takes longer shows as "@group"
# Slack writes a mention, a date or a link as <target> or <target|label>.
_REFERENCE = re.compile(r"<([^<>|\s]+)(?:\|([^<>]*))?>")


async def readable(directory: SlackDirectory, text: str) -> str:
    """The text with names in place of ids, links as Markdown, and entities decoded."""
    targets = _unlabelled_mentions(text)[:_MAX_LOOKUPS]
    found = await asyncio.gather(*(_name_of(directory, target) for target in targets))
    names = dict(zip(targets, found, strict=True))

    def show(reference: re.Match[str]) -> str:
        target, label = reference.groups()
        return _as_shown(target, label or names.get(target, ""))

    return unescape(_REFERENCE.sub(show, text))


async def _name_of(directory: SlackDirectory, target: str) -> str:
    """The name of a mentioned person, channel or group, or "" if it cannot be had."""
    try:
        if target.startswith("@"):
            return await directory.user_name(target.removeprefix("@"))
        if target.startswith("#"):
            return (await directory.channel(target.removeprefix("#"))).name
        if target.startswith("!subteam^"):
            async with asyncio.timeout(_GROUP_NAME_SECONDS):
                return await directory.group_handle(target.removeprefix("!subteam^"))
    except (ChatError, Fatal, TimeoutError):
        pass  # an id in place of a name is no reason to hold up a turn
    return ""


def _unlabelled_mentions(text: str) -> list[str]:
    """The targets that need a look-up, in order and once each."""
    targets = [
        target
        for target, label in _REFERENCE.findall(text)
        if target.startswith(("@", "#", "!")) and not label
    ]
    return list(dict.fromkeys(targets))


def _as_shown(target: str, label: str) -> str:
    """A reference as Slack shows it to people."""
    if target.startswith(("@", "#")):
        return target[0] + (label or target[1:])
    if target.startswith("!date^"):
        return label
    if target.startswith("!subteam^"):
        return "@" + (label.removeprefix("@") or "group")
    if target.startswith("!"):  # such as !here
        return "@" + (label.removeprefix("@") or target[1:])
    if not label:
        return target
    # Slack makes a link of anything like main.py or an e-mail address.
    if target in (label, f"http://{label}", f"mailto:{label}", f"tel:{label}"):
        return label
    return f"[{label}]({target})"
