"""What people type in the belief that schedules have subcommands."""

from __future__ import annotations

import re

_LIST = re.compile(r"(list|ls|show)(\s+all)?|all", re.IGNORECASE)
_BUTTON = re.compile(r"(run|pause|resume|delete|remove|cancel|stop)(\s+#?\d+)?", re.IGNORECASE)


def asks_for_list(argument: str) -> bool:
    return bool(_LIST.fullmatch(argument.strip()))


def names_a_button(argument: str) -> bool:
    """Such as "delete 1"."""
    return bool(_BUTTON.fullmatch(argument.strip()))
