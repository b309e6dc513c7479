"""What a button does. Posted buttons hold these strings, so they must never change."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum

ALWAYS_ALLOW = "always"  # an argument of DECIDE, on the card for a host


class Verb(StrEnum):
    STOP = "stop"
    MOVE = "move"
    CONTINUE = "continue"
    # The argument of these three starts with the run that failed, and a colon.
    RETRY = "retry"  # then how many seconds to wait first
    WAIT = "wait"  # then when a usage limit resets, in seconds since the epoch
    SWITCH = "switch"  # then the name of a backend
    LIFT = "lift"  # the argument is the budget's key
    FIX = "fix"
    RESUME = "resume"
    RESUME_WATCH = "watch"  # the target is the watched channel's id
    DIFF = "diff"
    UNDO = "undo"
    PUBLISH = "publish"
    MEND = "mend"  # the target names an event of a pull request
    DECIDE = "decide"  # the argument is a `PermissionOption`, a choice's number or `ALWAYS_ALLOW`
    # The target of these two is a proposal's id.
    CONFIRM_PROPOSAL = "proposal-confirm"
    CANCEL_PROPOSAL = "proposal-cancel"
    # The target of these four is a schedule's id, which is never used again.
    RUN_SCHEDULE = "schedule-run"
    PAUSE_SCHEDULE = "schedule-pause"
    RESUME_SCHEDULE = "schedule-resume"
    DELETE_SCHEDULE = "schedule-delete"


@dataclass(frozen=True)
class Action:
    verb: Verb
    target: str  # a `Turn.reference`, but for DECIDE an approval's id, and for others see above
    argument: str = ""

    def encode(self) -> str:
        """The text for `Button.action`."""
        if self.argument:
            return f"{self.verb}:{self.target}:{self.argument}"
        return f"{self.verb}:{self.target}"

    @classmethod
    def decode(cls, text: str) -> Action | None:
        """None if it is no action of ours."""
        verb, _, rest = text.partition(":")
        target, _, argument = rest.partition(":")
        try:
            return cls(Verb(verb), target, argument)
        except ValueError:
            return None
