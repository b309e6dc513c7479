"""A turn: one stored request, which gets one answer. The enums' values are stored."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from backends.types import Access
from gateway.model.chat import Message, Person, Place
from gateway.model.runner import Quote, RepairTicket

# The answer to a turn that has met a bug of ours, in the hub or on its host.
CRASHED = "**threadhand failed on this request.** Send it again, or ask the bot's operator why."


class OriginKind(StrEnum):
    MESSAGE = "message"
    BUTTON = "button"
    PULL_REQUEST = "pull request"
    ALERT = "alert"
    SCHEDULE = "schedule"
    BACKGROUND = "background"  # a command that an agent had left running has ended

    @property
    def is_a_person(self) -> bool:
        return self in (OriginKind.MESSAGE, OriginKind.BUTTON)


@dataclass(frozen=True)
class Origin:
    """What caused a turn.

    A channel never gets two turns with the same key, so a cause that is reported twice runs
    once. A message's key is its id, and other kinds must choose keys that no message can have.
    """

    kind: OriginKind
    key: str


class TurnKind(Enum):
    PROMPT = auto()  # a request for the agent
    COMMAND = auto()
    MEND = auto()  # its tickets come from the conversation's pull request
    ANSWER = auto()  # a person's own words for a question that the agent has asked
    MISTYPED = auto()  # it looks like a command, and there is no such command
    OVER_LIMIT = auto()  # its requester has too many turns waiting
    REMINDER = auto()  # its text is its answer


class Priority(StrEnum):
    INSTANT = "instant"  # the hub carries it out at once, beside the running turn
    FRONT = "front"  # waits for the running turn only
    QUEUE = "queue"  # waits for all earlier turns


class TurnState(StrEnum):
    WAITING = "waiting"
    RUNNING = "running"
    PAUSED = "paused"  # it has had a reply, and waits again if someone presses Continue
    DONE = "done"


class TurnResult(StrEnum):
    ANSWERED = "answered"
    ERROR = "error"
    STOPPED = "stopped"
    SILENT = "silent"  # no person started it, and it had nothing to say
    PAUSED = "paused"
    OVER_BUDGET = "over budget"
    REFUSED = "refused"  # its requester may not use the bot
    DELETED = "deleted"  # its message was deleted while it waited
    TALK = "talk"  # its message turned out not to be for the bot
    ABANDONED = "abandoned"  # its terminal was closed


@dataclass(frozen=True, kw_only=True)
class Intent:
    """What a turn asks for, and how soon."""

    kind: TurnKind = TurnKind.PROMPT
    command: str = ""  # its name, if the kind is COMMAND
    text: str  # the prompt, or the command's argument
    priority: Priority = Priority.QUEUE


@dataclass(frozen=True)
class StopRequest:
    """Someone wants a turn's run to end."""

    note: str = ""  # says who, under the reply
    to_move: bool = False  # the turn then runs again, on another host

    @classmethod
    def by(cls, person: Person) -> StopRequest:
        return cls(f"Stopped by {person.name}")


@dataclass(frozen=True, kw_only=True)
class NewTurn:
    """All that a source of turns has to say. It goes to `TurnQueue.submit`."""

    origin: Origin
    requester: str  # the id of the person whose rights and budget it runs under
    requested_at: int  # microseconds since the epoch; a conversation's turns run in this order
    place: Place  # where it is answered
    conversation: str  # its key; `conversations.key_for` gives a place's
    intent: Intent
    message: Message | None = None  # the message that its answer replies to, if any
    tickets: tuple[RepairTicket, ...] = ()  # findings for the agent to fix
    # The name of the repository that it must run in, or empty for a plain workspace. None means its
    # conversation's.
    repository: str | None = None
    opens_conversation: bool = False  # in a thread of the bot's own, where no mention is needed
    access_limit: Access | None = None  # it gets no more, whatever its conversation has
    quotes: tuple[Quote, ...] = ()  # what caused it, for the agent to read as a quotation
    # For a scheduled run, whose place is a channel and whose conversation is new. This text is
    # posted just before the turn's first post, and starts the thread that the turn is answered in.
    # If the turn stays silent, neither is posted.
    heading: str = ""


@dataclass(frozen=True, kw_only=True)
class Turn:
    """A turn as it stood when it was read from the database. See `NewTurn` and `Intent` too."""

    id: int
    tag: str  # the short id in logs and on errors
    owner: str  # empty for the daemon; otherwise it names the process of a terminal
    origin: Origin
    requester: str
    requester_name: str  # empty until the turn is admitted
    requested_at: int
    place: Place
    conversation: str
    repository: str  # its name in CONFIG_FILE; empty for a plain workspace
    message: Message | None
    tickets: tuple[RepairTicket, ...]
    access_limit: Access | None = None
    quotes: tuple[Quote, ...] = ()
    heading: str = ""  # until it is posted; its place then becomes the thread below it

    kind: TurnKind
    command: str
    text: str
    priority: Priority

    state: TurnState
    confirmed_at: int  # when Continue was last pressed
    not_before: int = 0  # it waits for a usage limit to reset, and does not start before this
    stop_request: StopRequest | None
    status_key: str  # the outbox key of its status message, once it has one

    run_id: str  # of its latest run
    started_at: int  # of its latest run
    epoch: int  # `Conversation.epoch` when that run started
    notices_posted: int  # how many of that run's notices are in the outbox
    resumed: bool  # an earlier run was interrupted
    crashes: int  # how many runs were lost since a person last let it go on
    is_parked: bool  # its run was ended to make room, and its cards are still open

    @property
    def reference(self) -> str:
        """Names it on a button. The tag keeps an old button from matching in a new database."""
        return f"{self.id}-{self.tag}"

    @property
    def is_open(self) -> bool:
        return self.state in (TurnState.WAITING, TurnState.RUNNING)

    @property
    def is_in_terminal(self) -> bool:
        """It comes from `threadhand chat` or `ask`, and not from the daemon."""
        return bool(self.owner)

    @property
    def is_in_dm(self) -> bool:
        return self.message is not None and self.message.direct

    @property
    def last_wanted_at(self) -> int:
        """When someone last asked for it, by the request itself or by Continue."""
        return max(self.requested_at, self.confirmed_at)

    @property
    def due_at(self) -> int:
        """Since when it could have run."""
        return max(self.last_wanted_at, self.not_before)

    @property
    def reply_to(self) -> str:
        """The id of the message that its answer replies to, if any."""
        return self.message.id if self.message else ""

    @property
    def shares_channel(self) -> bool:
        """Its conversation is a whole channel, and not one thread."""
        return self.conversation == self.place.parent.key

    @property
    def may_stay_silent(self) -> bool:
        return self.kind is TurnKind.PROMPT and not self.origin.kind.is_a_person

    @property
    def starts_thread(self) -> bool:
        """Its message is the first of the thread that it is answered in."""
        return self.message is not None and self.place.thread == self.message.id
