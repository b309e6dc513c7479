"""What `doctor` says about the Discord application."""

from gateway.chat.discord.client import INTENT_FIX, DiscordClient
from gateway.chat.discord.invite import PERMISSIONS, link_for
from gateway.chat.discord.login_limit import BURST, INTERVAL, LoginBudget
from gateway.model.chat import Check

ADMINISTRATOR = 1 << 3


async def inspect(client: DiscordClient, budget: LoginBudget) -> list[Check]:
    application = await client.application_info()
    invite = f"Open {link_for(application.id)}"
    checks = [Check("Discord token", "ok", f"logged in as {client.user}")]

    flags = application.flags
    if flags.gateway_message_content or flags.gateway_message_content_limited:
        checks.append(Check("Discord intents", "ok", "Message Content is on"))
    else:
        checks.append(Check("Discord intents", "fail", "Message Content is off", INTENT_FIX))

    if application.interactions_endpoint_url:
        detail = "buttons and slash commands are sent to another address"
        fix = "Clear Interactions Endpoint URL on the application's General Information page."
        checks.append(Check("Discord buttons", "fail", detail, fix))

    guilds = await client.http.get_guilds(200, with_counts=False)
    if not guilds:
        checks.append(Check("Discord servers", "warn", "the bot is in no server", invite))
    for guild in guilds:
        name, granted = f"Discord server {guild['name']}", int(guild.get("permissions", 0))
        missing = [label for label, bit in PERMISSIONS.items() if not granted & bit]
        if missing and not granted & ADMINISTRATOR:  # only a warning: a channel may grant them
            checks.append(Check(name, "warn", f"the bot lacks {', '.join(missing)}", invite))
        else:
            checks.append(Check(name, "ok", "the bot has its permissions"))

    if (left := budget.left()) < BURST // 5:
        detail = f"{left} quick logins are left, then one every {INTERVAL:g} s"
        checks.append(Check("Discord logins", "warn", detail, "Find what keeps restarting."))
    return checks
