"""Discord, on discord.py."""

from gateway.chat.discord.platform import DiscordPlatform

__all__ = ["DiscordPlatform"]
