"""What the host remembers of the last time that it compared a checkout with its base."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field

from gateway.host.errors import HostError
from gateway.host.workspace.changes.undo_log import LastWork
from gateway.host.workspace.own_checkout import OwnCheckout
from gateway.host.workspace.records import read_record, write_record

_RECORD = "catching-up.json"
_BEHIND = (
    "Your branch lacks the newest commits of its base branch. Where newer code could change your "
    "answer, say so. Merge the base branch only if you are asked."
)


@dataclass(frozen=True, kw_only=True)
class Look:
    """One comparison of the checkout with its base. Its field names are a stored format."""

    at_ns: int
    facts: str = ""  # what was known without git; when that changes, we look again
    pause_seconds: float = 0  # until a turn that starts a new session looks again
    is_behind: bool = False  # set only if the agent should be told so
    quiet_since_ns: int = 0  # the latest look that set `is_behind`, or found the checkout current
    in_the_way: list[str] = field(default_factory=list)  # the thread has been told of these files
    # Both are set from before the first file is written until the branch has moved.
    moving_from: str = ""
    moving_to: str = ""


def read_look(own: OwnCheckout) -> Look | None:
    return read_record(own.host_files / _RECORD, Look)


def write_look(own: OwnCheckout, look: Look) -> None:
    write_record(own.host_files / _RECORD, look)


def try_to_write_look(own: OwnCheckout, look: Look) -> None:
    with suppress(HostError):  # at worst the next turn looks again
        write_look(own, look)


def news_of_lag(own: OwnCheckout, last_work: LastWork | None) -> str:
    """Tell the agent that its checkout is behind, unless it has answered since we found that."""
    look = read_look(own)
    is_news = look and look.is_behind and (not last_work or last_work.ended_ns < look.at_ns)
    return _BEHIND if is_news else ""
