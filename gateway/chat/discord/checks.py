"""What `doctor` says about the Discord application."""

import discord

from gateway.chat.discord.client import INTENT_FIX, DiscordClient
from gateway.chat.discord.guilds import AdmittedGuilds
from gateway.chat.discord.invite import PERMISSIONS, link_for
from gateway.chat.discord.login_limit import BURST, INTERVAL, LoginBudget
from gateway.model.checks import Check

_ADMINISTRATOR = 1 << 3
_MAX_GUILDS = 200  # one page
_FEW_LOGINS = BURST // 5
_PUBLIC_FIX = (
    "At https://discord.com/developers/applications, set Install Link to None on the Installation "
    "page, and then turn off Public Bot on the Bot page."
)


async def check_application(
    client: DiscordClient, budget: LoginBudget, admitted: AdmittedGuilds
) -> list[Check]:
    application = await client.application_info()
    checks = [
        Check("Discord token", "ok", f"logged in as {client.user}"),
        _check_intents(application.flags),
    ]

    if application.bot_public:
        detail = "Public Bot is on, so anyone can add the bot to a server of their own"
        checks.append(Check("Discord public bot", "warn", detail, _PUBLIC_FIX))

    if application.interactions_endpoint_url:
        detail = "buttons and slash commands are sent to another address"
        fix = "Clear Interactions Endpoint URL on the application's General Information page."
        checks.append(Check("Discord buttons", "fail", detail, fix))

    checks += await _check_guilds(client, admitted, fix=f"Open {link_for(application.id)}")

    logins_left = budget.left()
    if logins_left < _FEW_LOGINS:
        detail = f"{logins_left} quick logins are left, then one every {INTERVAL:g} s"
        checks.append(Check("Discord logins", "warn", detail, "Find what keeps restarting."))
    return checks


def _check_intents(flags: discord.ApplicationFlags) -> Check:
    if flags.gateway_message_content or flags.gateway_message_content_limited:
        return Check("Discord intents", "ok", "Message Content is on")
    return Check("Discord intents", "fail", "Message Content is off", INTENT_FIX)


async def _check_guilds(client: DiscordClient, admitted: AdmittedGuilds, fix: str) -> list[Check]:
    guilds = await client.http.get_guilds(_MAX_GUILDS, with_counts=False)
    if not guilds:
        return [Check("Discord servers", "warn", "the bot is in no server", fix)]
    checks = []
    for guild in guilds:
        name = f"Discord server {guild['name']}"
        missing = _missing_permissions(int(guild.get("permissions", 0)))
        is_admitted = int(guild["id"]) in await admitted.ids()
        if not is_admitted:
            setting = await admitted.setting_to_admit(int(guild["id"]))
            advice = f"If they are of your team, set {setting}"
            checks.append(Check(name, "warn", "`*` does not mean its members", advice))
        if missing:  # only a warning, since a channel may grant them
            checks.append(Check(name, "warn", f"the bot lacks {', '.join(missing)}", fix))
        elif is_admitted:
            checks.append(Check(name, "ok", "the bot has its permissions"))
    return checks


def _missing_permissions(granted: int) -> list[str]:
    if granted & _ADMINISTRATOR:
        return []
    return [label for label, bit in PERMISSIONS.items() if not granted & bit]
