"""Gives a slash command its first response, and makes a message of it."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import discord
import structlog

from gateway.chat.discord.private_answers import PrivateAnswers
from gateway.chat.discord.refusals import can_open_threads, missing_permission
from gateway.chat.discord.rest import INTERACTION_SECONDS, requesting
from gateway.model.chat_errors import ChatError
from gateway.model.menu import MenuCommand, Privacy

log = structlog.get_logger()

_LACKS = (
    "I cannot post here, so nothing was started. I lack the **{permission}** permission: ask an "
    "admin of this server to give it to me in this channel's settings, or use another channel."
)
_LOCKED = "I cannot post here, so nothing was started. This thread is locked: use its channel."
_NOT_A_MEMBER = (
    "I cannot post here, so nothing was started. I am not in this private thread: "
    "mention me to add me, and then try again."
)
_UNKNOWN_PERSON = "I could not check who you are just now, so nothing was started. Send it again."
_LOOK_UP_SECONDS = 1.5  # of the three that Discord waits for a response

MayUse = Callable[[discord.Interaction], Awaitable[bool]]


@dataclass(frozen=True)
class Echo:
    """Our first response to a slash command, which repeats it, as in "/steer use the cache".

    Its id serves as the id of the command's message.
    """

    id: int
    text: str
    is_private: bool = False


class SlashCommands:
    def __init__(self, commands: Sequence[MenuCommand], private_answers: PrivateAnswers) -> None:
        self._commands = {command.name: command for command in commands}
        self._private_answers = private_answers

    async def respond(self, interaction: discord.Interaction, may_use: MayUse) -> Echo | None:
        """None if the command is to start no turn."""
        try:
            async with requesting(INTERACTION_SECONDS):
                if obstacle := _why_we_cannot_post(interaction):
                    await interaction.response.send_message(obstacle, ephemeral=True)
                    return None
                try:
                    async with asyncio.timeout(_LOOK_UP_SECONDS):
                        is_refused = bool(interaction.guild_id) and not await may_use(interaction)
                except (ChatError, TimeoutError):
                    await interaction.response.send_message(_UNKNOWN_PERSON, ephemeral=True)
                    return None
                return await self._echo(interaction, is_refused)
        except Exception as error:
            log.warning("could not answer a Discord slash command", error=str(error))
            return None

    async def _echo(self, interaction: discord.Interaction, is_refused: bool) -> Echo:
        """Respond with the command's text, so that its answer has a message to reply to.

        A public echo is the bot's own message. So it is private for someone who may not use the
        bot, or they could make the bot say anything.
        """
        data = cast(Mapping[str, Any], interaction.data)
        command = self._commands.get(data["name"]) or MenuCommand(data["name"], "")
        values = {option["name"]: option["value"] for option in data.get("options", ())}
        argument = _argument(command, values)
        text = f"/{command.name} {argument}".strip()

        only_looks = command.privacy is Privacy.WITHOUT_ARGUMENT and not argument
        # In a DM there is nobody to hide it from, and a private answer would not last.
        if interaction.guild_id and (is_refused or only_looks or command.privacy is Privacy.ALWAYS):
            await interaction.response.send_message(text, ephemeral=True, suppress_embeds=True)
            self._private_answers.expect(interaction)
            return Echo(interaction.id, text, is_private=True)
        sent = await interaction.response.send_message(text, suppress_embeds=True)
        return Echo(sent.message_id or (await interaction.original_response()).id, text)


def _argument(command: MenuCommand, values: Mapping[str, str]) -> str:
    """The command's fields as one text, in the order of its definition.

    Discord lists them in the order in which they were filled in, and may send fields of an older
    definition. Those come last.
    """
    prefixes = {option.name: option.prefix for option in command.options}
    names = [name for name in dict.fromkeys([*prefixes, *values]) if name in values]
    return " ".join(prefixes.get(name, "") + values[name] for name in names).strip()


def _why_we_cannot_post(interaction: discord.Interaction) -> str:
    """Discord delivers a command even from a channel that the bot cannot see."""
    if not interaction.guild_id:
        return ""
    channel, permissions = interaction.channel, interaction.app_permissions
    missing = missing_permission(permissions, in_thread=isinstance(channel, discord.Thread))
    if not isinstance(channel, discord.Thread):
        is_stuck = missing and not can_open_threads(channel, permissions)
        return _LACKS.format(permission=missing) if is_stuck else ""
    if missing:
        return _LACKS.format(permission=missing)
    if permissions.manage_threads:
        return ""
    if channel.locked:
        return _LOCKED
    # Discord tells the bot of each active thread that it is in.
    is_unannounced = not channel.guild.unavailable and not channel.guild.get_thread(channel.id)
    return _NOT_A_MEMBER if channel.is_private() and is_unannounced else ""
