"""Checks each chat platform, and each channel that CONFIG_FILE names."""

from __future__ import annotations

from gateway.model.checks import Check
from gateway.model.platform import ChatPlatform
from gateway.settings import Settings


async def check_platform(platform: ChatPlatform, joined_channels: set[str]) -> list[Check]:
    """Run the platform's own checks. If none fails, add the bot's channels to `joined_channels`."""
    try:
        await platform.login()
        checks = await platform.checks()
        if all(check.state != "fail" for check in checks):
            joined_channels.update(place.channel for place in await platform.channels())
        return checks
    finally:
        await platform.close()


def check_channels(
    settings: Settings, joined_channels: set[str], earlier: list[Check]
) -> list[Check]:
    """One check for each channel in CONFIG_FILE, unless an earlier check has failed it."""
    already_reported = {check.name for check in earlier}
    failed = {check.name for check in earlier if check.state == "fail"}
    checks = []
    for channel, policy in settings.policies().items():
        label = f"Channel {channel}"
        if not channel or label in already_reported:
            continue
        if causes := failed & {f"channels.{channel}.workspace", f"Backend {policy.backend}"}:
            fix = f"Mend {' and '.join(sorted(causes))}, above."
            checks.append(Check(label, "fail", "the bot cannot work in it", fix))
        elif settings.allowed_channels and channel not in settings.allowed_channels:
            fix = "Add it to ALLOWED_CHANNELS."
            checks.append(Check(label, "warn", "in CONFIG_FILE, but the bot ignores it", fix))
        elif joined_channels and channel not in joined_channels:
            fix = "Check the id, and invite the bot."
            checks.append(Check(label, "warn", "the bot is not in it", fix))
        else:
            checks.append(Check(label, "ok", f"{policy.backend}, {policy.access} access"))
    return checks
