"""Slack over Socket Mode."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gateway.chat.slack.platform import SlackPlatform

__all__ = ["SlackPlatform"]


def __getattr__(name: str) -> type[SlackPlatform]:
    # Imported on demand, so that printing the manifest does not load Bolt.
    if name != "SlackPlatform":
        raise AttributeError(name)
    from gateway.chat.slack.platform import SlackPlatform

    return SlackPlatform
