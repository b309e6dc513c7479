"""What an agent is asked to do, and what it is told besides. `prompt_text` puts it into words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from backends.repository.skills import Skill
from backends.types import Attachment
from gateway.model.runner import (
    AnsweredQuestion,
    Constraints,
    Exchange,
    Quote,
    RepairTicket,
    ToolRecord,
)


class Purpose(Enum):
    WORK = auto()  # do what the text says
    REVIEW = auto()  # list the faults of some changes, read-only
    DESCRIBE = auto()  # write a title and a description for some changes, read-only
    COMPACT = auto()  # summarise the session in place

    @property
    def only_reads(self) -> bool:
        return self in (Purpose.REVIEW, Purpose.DESCRIBE)


@dataclass(frozen=True)
class InvokedSkill:
    skill: Skill
    arguments: str


@dataclass(frozen=True, kw_only=True)
class Assignment:
    """The part of a prompt that is the same whichever backend or session gets it."""

    text: str
    author: str = "User"
    purpose: Purpose = Purpose.WORK
    attachments: tuple[Attachment, ...] = ()

    # The limits and the repairs, for `Purpose.WORK`.
    constraints: Constraints = field(default_factory=Constraints)
    scope: tuple[str, ...] = ()
    tickets: tuple[RepairTicket, ...] = ()
    iteration: int = 1  # each repair round adds one

    # What to work from.
    news: tuple[str, ...] = ()  # what has happened to the files since the agent's last turn
    skill: InvokedSkill | None = None
    changes: str | None = None  # the diff to review or to describe
    template: str | None = None  # the repository's, for a pull request's description
    summary: str | None = None  # of the session that a new one replaces
    preface: str = ""  # text from a user of the Python API, given as it is


@dataclass(frozen=True, kw_only=True)
class Background:
    """The part of a prompt that depends on the session: what the agent does not know yet."""

    # If an earlier attempt did not finish: why, and what it had done by then.
    setback: str = ""  # completes "An earlier attempt at the request below ..."
    tool_calls: Sequence[ToolRecord] = ()
    answers: Sequence[AnsweredQuestion] = ()  # given after it had ended

    unseen_turns: Sequence[Exchange] = ()
    is_resumed: bool = False  # the session knows the turns before the unseen ones
    earlier_uploads: Path | None = None  # the folder with the attachments of earlier turns
    messages_above: Sequence[Quote] = ()
    answer_so_far: str = ""  # for a repair round in a session that did not give that answer
    unposted_findings: str = ""
    images_left_out: bool = False
    servers_down: Sequence[str] = ()  # of the team's tool servers
    mends_pull_request: bool = False  # the first round's tickets hold words from the forge
    may_stay_silent: bool = False  # no person has asked
