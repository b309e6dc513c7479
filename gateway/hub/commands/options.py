"""The fields of the commands, as a platform's menu shows them. Some depend on the settings."""

from __future__ import annotations

from collections.abc import Callable
from typing import get_args

from backends.types import Access
from gateway.model.menu import Option
from gateway.settings import Settings
from gateway.store import ledger

Field = Option | Callable[[Settings], Option]

LEVEL = Option("level", "What the agent may do", choices=tuple(level.value for level in Access))
GROUPING = Option("by", "How to group it", choices=(*get_args(ledger.Grouping), "repository"))
EVERYWHERE = Option("show", "all: what waits on whom, in every conversation", choices=("all",))


def backend(settings: Settings) -> Option:
    return Option("backend", "Which agent", choices=settings.backends_of_all_channels())


def repository(settings: Settings) -> Option:
    """Everyone sees the same menu, so it lists the repositories only if all may use each."""
    policies = settings.repositories()
    limits = [people.users for policy in policies.values() for people in policy.people]
    are_open_to_all = "*" in settings.allowed_users and all(
        not users or "*" in users for users in limits
    )
    names = dict.fromkeys([*policies, "default"]) if policies and are_open_to_all else {}
    return Option(
        "name",
        "A repository, or default for the channel's own",
        choices=tuple(names),
        has_confidential_choices=True,
    )
