"""The chat commands as slash commands."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import discord
import structlog

from gateway.chat.discord.rest import requesting
from gateway.model.chat import ChatError, Fatal

log = structlog.get_logger()

SlashCommand = tuple[
    str, str, str
]  # name, description, and a hint for the argument if it takes one
MAX_DESCRIPTION = 100
MAX_ARGUMENT = 1900  # so that the echo fits one message


async def sync(client: discord.Client, commands: Sequence[SlashCommand]) -> None:
    """Register the commands unless Discord has them already; it allows 200 changes a day."""
    wanted = [_definition(*command) for command in commands]
    application = client.application_id or 0
    try:
        async with requesting():
            present = await client.http.get_global_commands(application)
            if sorted(map(_shown, present)) != sorted(map(_shown, wanted)):
                await client.http.bulk_upsert_global_commands(application, cast(Any, wanted))
    except (ChatError, Fatal) as error:
        log.warning("slash commands were not registered; `!` commands work", error=str(error))


def echo_of(event: discord.Interaction) -> str:
    data = cast(Mapping[str, Any], event.data)
    values = (str(option.get("value", "")) for option in data.get("options", ()))
    return " ".join((f"/{data['name']}", *values)).strip()


def _definition(name: str, description: str, hint: str) -> dict[str, object]:
    argument = {
        "type": discord.AppCommandOptionType.string.value,
        "name": "text",
        "description": hint[:MAX_DESCRIPTION],
        "required": False,
        "max_length": MAX_ARGUMENT,
    }
    return {
        "type": discord.AppCommandType.chat_input.value,
        "name": name,
        "description": description[:MAX_DESCRIPTION] or name,
        "options": [argument] if hint else [],
    }


def _shown(command: Mapping[str, Any]) -> list[str]:
    parts = (command, *(command.get("options") or ()))
    return [part[field].strip() for part in parts for field in ("name", "description")]
