"""`doctor --channel`: has Slack or Discord try one channel, and prints what came of it."""

from __future__ import annotations

import asyncio
import re
import sys
from datetime import UTC, datetime
from importlib import metadata
from platform import python_version

from gateway.app import create_platforms
from gateway.chat.trial.steps import CHECK_NETWORK, ChannelTrial
from gateway.cli.doctor.failures import failed_check
from gateway.cli.doctor.table import print_checks
from gateway.cli.loading import silence_log
from gateway.masking import Masker
from gateway.model.chat import Place
from gateway.model.chat_errors import ChatError, Fatal, Refused
from gateway.model.checks import Check, TrialReport
from gateway.settings import Settings, SettingsError

# An id alone, in a mention, or in the link that a client copies.
_CHANNEL_IDS = {
    "slack": re.compile(
        r"(?:<?#|https://\S+?/)?(?P<id>[CGD](?=[A-Z]*\d)[A-Z\d]{3,})(?:[/?|>]\S*)?"
    ),
    "discord": re.compile(r"(?:<?#|https://\S+?/channels/[^/]+/)?(?P<id>\d{3,20})(?:[/>]\S*)?"),
}
_LIBRARIES = {"slack": "slack-sdk", "discord": "discord.py"}
_WHERE_IDS_ARE = (
    "In Slack it is at the bottom of the channel's details. In Discord, switch on Developer Mode "
    "and use Copy Channel ID. A link to the channel will do too."
)


def channel_named(typed: str, settings: Settings) -> Place:
    """Raises `SettingsError` if it is no channel's id, or the bot is not on its platform."""
    tokens = {"slack": settings.slack_bot_token, "discord": settings.discord_bot_token}
    for platform, pattern in _CHANNEL_IDS.items():
        if match := pattern.fullmatch(typed.strip()):
            if not tokens[platform]:
                raise SettingsError(
                    f"{match['id']} is a {platform.capitalize()} channel, and "
                    f"{platform.upper()}_BOT_TOKEN is not set. Run `threadhand init`."
                )
            return Place(platform, match["id"])
    raise SettingsError(f"That is not a channel's id. {_WHERE_IDS_ARE}")


def report_on_channel(settings: Settings, channel: Place) -> int:
    """Try the channel, print a report that can go into a bug report, and return the exit code."""
    silence_log(settings)
    print(f"\nTrying the channel {channel.channel}, which takes less than a minute.", flush=True)
    report = asyncio.run(try_channel(settings, channel))
    print(f"\n{_heading(channel)}\n")
    exit_code = print_checks(report.checks, Masker(settings.secrets()))
    if report.left_to_people:
        print("\nOnly a person can check:")
        for point in report.left_to_people:
            print(f"- {point}")
    return exit_code


async def try_channel(settings: Settings, channel: Place) -> TrialReport:
    """Opens no socket, so a running daemon goes on hearing every event."""
    (platform,) = (each for each in create_platforms(settings) if each.name == channel.platform)
    try:
        await asyncio.wait_for(platform.login(), ChannelTrial.preparing_seconds)
        return await platform.try_channel(channel.channel)
    except Refused as refusal:
        fix = "Check the id, and see that the bot is in this channel."
        return TrialReport([Check("Find the channel", "fail", str(refusal), fix)])
    except (ChatError, TimeoutError) as error:
        detail = str(error) or "no answer in time"
        return TrialReport([Check("Connect", "fail", detail, CHECK_NETWORK)])
    except Fatal as error:
        return TrialReport([failed_check("Connect", str(error))])
    finally:
        await platform.close()


def _heading(channel: Place) -> str:
    """What the reader of a bug report needs to know first."""
    library = _LIBRARIES[channel.platform]
    return (
        f"{channel.platform.capitalize()} channel {channel.channel}, "
        f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC\n"
        f"threadhand {metadata.version('threadhand')}, {library} {metadata.version(library)}, "
        f"Python {python_version()} on {sys.platform}"
    )
