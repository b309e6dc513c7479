"""What `doctor` says about the Discord application."""

import discord

from gateway.chat.discord.client import INTENT_FIX, DiscordClient
from gateway.chat.discord.invite import PERMISSIONS, link_for
from gateway.chat.discord.login_limit import BURST, INTERVAL, LoginBudget
from gateway.model.chat import Check

_ADMINISTRATOR = 1 << 3
_MAX_GUILDS = 200  # one page
_FEW_LOGINS = BURST // 5


async def check_application(client: DiscordClient, budget: LoginBudget) -> list[Check]:
    application = await client.application_info()
    checks = [
        Check("Discord token", "ok", f"logged in as {client.user}"),
        _check_intents(application.flags),
    ]

    if application.interactions_endpoint_url:
        detail = "buttons and slash commands are sent to another address"
        fix = "Clear Interactions Endpoint URL on the application's General Information page."
        checks.append(Check("Discord buttons", "fail", detail, fix))

    checks += await _check_guilds(client, fix=f"Open {link_for(application.id)}")

    logins_left = budget.left()
    if logins_left < _FEW_LOGINS:
        detail = f"{logins_left} quick logins are left, then one every {INTERVAL:g} s"
        checks.append(Check("Discord logins", "warn", detail, "Find what keeps restarting."))
    return checks


def _check_intents(flags: discord.ApplicationFlags) -> Check:
    if flags.gateway_message_content or flags.gateway_message_content_limited:
        return Check("Discord intents", "ok", "Message Content is on")
    return Check("Discord intents", "fail", "Message Content is off", INTENT_FIX)


async def _check_guilds(client: DiscordClient, fix: str) -> list[Check]:
    guilds = await client.http.get_guilds(_MAX_GUILDS, with_counts=False)
    if not guilds:
        return [Check("Discord servers", "warn", "the bot is in no server", fix)]
    checks = []
    for guild in guilds:
        name = f"Discord server {guild['name']}"
        missing = _missing_permissions(int(guild.get("permissions", 0)))
        if missing:  # only a warning, since a channel may grant them
            checks.append(Check(name, "warn", f"the bot lacks {', '.join(missing)}", fix))
        else:
            checks.append(Check(name, "ok", "the bot has its permissions"))
    return checks


def _missing_permissions(granted: int) -> list[str]:
    if granted & _ADMINISTRATOR:
        return []
    return [label for label, bit in PERMISSIONS.items() if not granted & bit]
