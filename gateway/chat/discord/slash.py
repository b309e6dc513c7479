"""The chat commands as slash commands."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import discord
import structlog

from gateway.chat.discord.rest import requesting
from gateway.model.chat import ChatError, Fatal
from gateway.model.menu import MenuCommand

log = structlog.get_logger()

_MAX_DESCRIPTION = 100
_MAX_ARGUMENT = 1900  # so that the echo fits one message


async def register_commands(client: discord.Client, commands: Sequence[MenuCommand]) -> None:
    """Register the commands unless Discord has them already; it allows 200 changes a day."""
    wanted = [
        _definition(each.name, each.summary, each.options[0].description if each.options else "")
        for each in commands
    ]
    application_id = client.application_id or 0
    try:
        async with requesting():
            present = await client.http.get_global_commands(application_id)
            if sorted(map(_wording, present)) != sorted(map(_wording, wanted)):
                await client.http.bulk_upsert_global_commands(application_id, cast(Any, wanted))
    except (ChatError, Fatal) as error:
        log.warning("slash commands were not registered; `!` commands work", error=str(error))


def echo_of(interaction: discord.Interaction) -> str:
    """A slash command as text, such as "/steer use the cache"."""
    data = cast(Mapping[str, Any], interaction.data)
    words = [f"/{data['name']}"]
    words += [option["value"] for option in data.get("options", ())]
    return " ".join(words).strip()


def _definition(name: str, description: str, hint: str) -> dict[str, object]:
    argument = {
        "type": discord.AppCommandOptionType.string.value,
        "name": "text",
        "description": hint[:_MAX_DESCRIPTION],
        "required": False,
        "max_length": _MAX_ARGUMENT,
    }
    return {
        "type": discord.AppCommandType.chat_input.value,
        "name": name,
        "description": description[:_MAX_DESCRIPTION] or name,
        "options": [argument] if hint else [],
    }


def _wording(command: Mapping[str, Any]) -> list[str]:
    """The names and descriptions of a command and its options, without what Discord adds."""
    options = command.get("options") or []
    texts = []
    for part in [command, *options]:
        texts += [part["name"].strip(), part["description"].strip()]
    return texts
