"""The link that adds the bot to a server."""

import base64

PERMISSIONS = {
    "Add Reactions": 1 << 6,
    "View Channels": 1 << 10,
    "Send Messages": 1 << 11,
    "Attach Files": 1 << 15,
    "Read Message History": 1 << 16,
    "Create Public Threads": 1 << 35,
    "Send Messages in Threads": 1 << 38,
}
TOKEN_FIX = (
    "Use Reset Token on the Bot page at https://discord.com/developers/applications, "
    "and put the result in DISCORD_BOT_TOKEN."
)


def invite_link(token: str) -> str:
    """The link for the bot that has this token. Raise `ValueError` if it is not a bot's token."""
    encoded_id = token.strip().partition(".")[0]  # a token opens with the bot's id, in base 64
    try:
        bot_id = base64.b64decode(encoded_id + "==")  # surplus padding is ignored
    except ValueError:
        bot_id = b""
    if not bot_id.isdigit():
        raise ValueError(f"That is not a Discord bot token. {TOKEN_FIX}")
    return link_for(int(bot_id))


def link_for(application_id: int) -> str:
    return (
        f"https://discord.com/oauth2/authorize?client_id={application_id}"
        f"&scope=bot+applications.commands&permissions={sum(PERMISSIONS.values())}"
    )
