"""Registers the chat commands as slash commands."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import discord
import structlog

from gateway.chat.discord.guilds import AdmittedGuilds
from gateway.chat.discord.rest import requesting
from gateway.model.chat_errors import ChatError, Fatal
from gateway.model.menu import MenuCommand, Option

log = structlog.get_logger()

_MAX_DESCRIPTION = 100
_MAX_CHOICES = 25
_MAX_CHOICE_LENGTH = 100
# So that the echo of a command with two fields fits one message.
_MAX_LAST_VALUE = 1900
_MAX_OTHER_VALUE = 64
_IN_SERVERS_AND_OUR_DMS = [0, 1]
_INSTALLED_IN_A_SERVER = [0]  # installed for a user, it would be called where the bot is not


async def register_commands(
    client: discord.Client, commands: Sequence[MenuCommand], admitted: AdmittedGuilds
) -> None:
    """Register the commands unless Discord has them already; it allows 200 changes a day."""
    application_id = client.application_id or 0
    try:
        async with requesting():
            options = [option for command in commands for option in command.options]
            has_confidential = any(
                each.has_confidential_choices and each.choices for each in options
            )
            hides_confidential = has_confidential and await _strangers_see_commands(
                client, admitted
            )
            wanted = [_definition(command, hides_confidential) for command in commands]
            present = await client.http.get_global_commands(application_id)
            if _by_name(present) != _by_name(wanted):
                await client.http.bulk_upsert_global_commands(application_id, cast(Any, wanted))
    except (ChatError, Fatal) as error:
        log.warning("slash commands were not registered; `!` commands work", error=str(error))


async def _strangers_see_commands(client: discord.Client, admitted: AdmittedGuilds) -> bool:
    """Every server that the bot is in, or is added to, gets the same commands."""
    application = client.application or await client.application_info()
    return application.bot_public or bool(await admitted.others())


def _definition(command: MenuCommand, hides_confidential: bool) -> dict[str, object]:
    options = [
        _option(each, is_last=each is command.options[-1], hides_confidential=hides_confidential)
        for each in command.options
    ]
    return {
        "type": discord.AppCommandType.chat_input.value,
        "name": command.name,
        "description": command.summary[:_MAX_DESCRIPTION] or command.name,
        "options": sorted(options, key=lambda option: not option["required"]),  # as Discord demands
        "contexts": _IN_SERVERS_AND_OUR_DMS,
        "integration_types": _INSTALLED_IN_A_SERVER,
    }


def _option(option: Option, *, is_last: bool, hides_confidential: bool) -> dict[str, object]:
    """Choices are all that a person can enter, so they are offered either all or not at all."""
    definition: dict[str, object] = {
        "type": discord.AppCommandOptionType.string.value,
        "name": option.name,
        "description": option.description[:_MAX_DESCRIPTION],
        "required": option.is_required,
    }
    choices = () if hides_confidential and option.has_confidential_choices else option.choices
    if 0 < len(choices) <= _MAX_CHOICES and max(map(len, choices)) <= _MAX_CHOICE_LENGTH:
        definition["choices"] = [{"name": choice, "value": choice} for choice in choices]
    else:
        definition["max_length"] = _MAX_LAST_VALUE if is_last else _MAX_OTHER_VALUE
    return definition


def _by_name(commands: Sequence[Mapping[str, Any]]) -> dict[str, object]:
    """The commands in a form for comparing, without the fields and defaults that Discord adds."""
    return {
        command["name"]: (
            command["description"].strip(),
            sorted(command.get("contexts") or ()),
            sorted(command.get("integration_types") or ()),
            [_essence(option) for option in command.get("options") or ()],
        )
        for command in commands
    }


def _essence(option: Mapping[str, Any]) -> object:
    return (
        option["name"],
        option["description"].strip(),
        bool(option.get("required")),
        option.get("max_length"),
        [choice["value"] for choice in option.get("choices") or ()],
    )
