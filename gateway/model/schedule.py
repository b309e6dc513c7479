"""A schedule: a task or a reminder that starts itself. The enums' values are stored."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import StrEnum

from backends.types import Access
from gateway.model.chat import Person, Place
from gateway.model.timing import Timing, zone_named
from gateway.text import one_line

MAX_PROMPT_CHARS = 20_000
MAX_PROMPT_CHARS_FROM_CHAT = 4_000  # a person has to read all of it on the card
MAX_SCHEDULES = 10_000  # in CONFIG_FILE, and as many again from chat
MAX_SCHEDULES_OF_PERSON = 200  # from chat
PAUSED_BY_PERSON = "{name} paused it."  # with any other cause, a schedule has paused itself

_TITLE_CHARS = 80


class ScheduleKind(StrEnum):
    TASK = "task"  # the agent runs, in a new conversation each time
    REMINDER = "reminder"  # its words are posted to its owner, with no agent


@dataclass(frozen=True, kw_only=True)
class NewSchedule:
    kind: ScheduleKind = ScheduleKind.TASK
    name: str = ""  # its name in CONFIG_FILE; empty if it was made in chat
    owner: str  # the id of the person whose rights and budget it runs under
    place: Place  # a reminder is posted just here, and a task in a new thread of this channel
    repository: str = ""  # by name; empty for whichever a new thread there would get
    prompt: str
    timing: Timing
    access: Access = Access.READ_ONLY  # a run gets no more, whatever its channel allows

    @property
    def is_from_file(self) -> bool:
        return bool(self.name)

    @property
    def title(self) -> str:
        """Names it to people. Plain text."""
        return self.name or one_line(self.prompt, _TITLE_CHARS)


@dataclass(frozen=True, kw_only=True)
class Schedule(NewSchedule):
    """As it stood when it was read from the database."""

    id: str  # 20 hexadecimal digits, never used again
    created_at: int
    next_at: int  # 0 if no run is left; ignored while it is paused
    paused_because: str  # a sentence of plain text; empty unless it is paused
    run_asked_at: int  # when someone pressed `Run`; 0 if no such run is waiting
    last_run_at: int  # 0 if it has had no run
    last_result: str  # of that run, such as "answered"; empty until it has ended
    is_running: bool  # until the end of its latest run has been counted
    failures: int  # of its latest runs, in a row

    @property
    def is_paused(self) -> bool:
        return bool(self.paused_because)


def checked_prompt(text: str, limit: int = MAX_PROMPT_CHARS) -> str:
    """Raises `ValueError`, with the fix."""
    prompt = text.strip()
    if not prompt:
        raise ValueError("The text is empty. Say what is to be done.")
    if len(prompt) > limit:
        raise ValueError(
            f"The text has {len(prompt):,} characters, and the limit is {limit:,}. "
            "Shorten it, or have it name a file of the repository that holds the rest."
        )
    return prompt


def zone_of(person: Person) -> str:
    """Empty if their platform names none that we know."""
    try:
        return zone_named(person.timezone).key if person.timezone else ""
    except ValueError:
        return ""


def in_zone_of(person: Person, timing: Timing) -> Timing:
    """For showing times to this person. Never compute a due time from the result."""
    return replace(timing, zone=zone_of(person) or timing.zone)
