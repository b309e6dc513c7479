"""The seam between the hub and a host. Everything here is plain data that can cross a network."""

from __future__ import annotations

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, Protocol

from backends.background import BackgroundTask
from backends.toolbox import ToolListing
from backends.types import (
    Access,
    ContextFill,
    Decision,
    ErrorKind,
    Question,
    ToolKind,
    ToolState,
    ToolStatus,
    Usage,
)
from gateway.model.publishing import Published, Publishing, PublishRequest, Repository
from gateway.model.trouble import TroubleKind

Tier = Literal["cheap", "default", "strong"]

# `ToolRecord.by` of what runs unasked under `auto`, because the closed sandbox confines it.
INSIDE_THE_SANDBOX = "inside the sandbox"

_CHANGES_STATE = frozenset({ToolKind.EDIT, ToolKind.EXECUTE, ToolKind.OTHER})


class Job(StrEnum):
    """What a run does. `gateway/host/jobs/` has the code of each."""

    PROMPT = "prompt"
    REVIEW = "review"
    COMPACT = "compact"
    SKILLS = "skills"
    DIFF = "diff"
    UNDO = "undo"
    PUBLISH = "publish"
    MEND = "mend"  # a prompt whose tickets come from the conversation's pull request
    HANDOFF = "handoff"
    RELEASE = "release"  # end the agent processes that are kept running for `sessions`
    DROP_TASKS = "drop tasks"  # end and forget the background tasks in `tasks`


# The jobs that call an agent, and so need its backend and some budget.
NEED_AGENT = frozenset({Job.PROMPT, Job.MEND, Job.REVIEW, Job.COMPACT})
# The errors after which another backend may take over, or a later try may work.
OUTAGES = frozenset({ErrorKind.AUTH, ErrorKind.RATE_LIMIT, ErrorKind.UNAVAILABLE})
# The jobs that change nothing, and so may run beside a conversation's turn.
ONLY_LOOK = frozenset({Job.DIFF, Job.SKILLS})


@dataclass(frozen=True)
class File:
    """Its content is in the spool, at `path`. Only a short text of our own is held as `data`."""

    name: str
    data: bytes = b""
    media_type: str = ""
    path: str = ""  # means something on this machine alone, so the content crosses in its place
    size_on_disk: int = 0

    @property
    def size(self) -> int:
        return self.size_on_disk if self.path else len(self.data)


@dataclass(frozen=True, kw_only=True)
class Constraints:
    allowed_globs: tuple[str, ...] = ()  # empty: any file
    forbidden_globs: tuple[str, ...] = ()
    max_changed_files: int | None = None
    max_diff_bytes: int | None = None
    also_allowed_globs: tuple[str, ...] = ()  # a file must match these too, if there are any


@dataclass(frozen=True, kw_only=True)
class RepairTicket:
    issue_id: str
    kind: str
    message: str
    file: str | None = None
    line: int | None = None
    hint: str | None = None


def ticket_place(ticket: RepairTicket) -> str:
    """FILE:LINE or FILE, always on one line."""
    file = " ".join((ticket.file or "").splitlines())
    return f"{file}:{ticket.line}" if ticket.line else file


@dataclass(frozen=True)
class Quote:
    author: str
    text: str
    by_guest: bool = False
    is_cause: bool = False  # the turn is about this, and makes no sense without it


@dataclass(frozen=True)
class Exchange:
    """An earlier turn, for a recap."""

    number: int  # grows with time
    author: str
    request: str
    answer: str


@dataclass(frozen=True)
class AgentSession:
    backend: str
    id: str
    seen: int = 0  # the last `Exchange.number` that it knows of
    context: ContextFill | None = None


@dataclass(frozen=True)
class ToolRecord:
    """A tool call, and who let it run."""

    call: ToolState
    verdict: Literal["unasked", "waiting", "allowed", "denied"] = "unasked"
    by: str = ""  # `Decision.by`
    harmless: bool = False  # a command that surely only reads, or one of the chat's tools

    @property
    def may_be_acting(self) -> bool:
        """Whether it may be changing something just now.

        Such a tool call is stored before it runs. If a crash leaves its end unknown, the turn
        waits for a person.
        """
        return (
            self.call.status is ToolStatus.RUNNING
            and self.verdict in ("unasked", "allowed")
            and self.call.kind in _CHANGES_STATE
            and not self.harmless
        )


@dataclass(frozen=True)
class Passage:
    """What an agent said on its way to a tool call."""

    before_tool_call: str  # that one's id
    text: str


@dataclass(frozen=True)
class AnsweredQuestion:
    question: Question
    decision: Decision


@dataclass(frozen=True, kw_only=True)
class ToolOffer:
    """The tools that a run's agent gets from us."""

    servers: tuple[str, ...] | None = ()  # by their names in MCP_CONFIG_FILE; None: all of them
    chat_tools: tuple[ToolListing, ...] = ()  # the hub carries these out
    # If set, no MCP tool runs unless one of these rules names it, not even one of the agent's own.
    only: tuple[str, ...] | None = None


@dataclass(frozen=True)
class ChatToolRequest:
    """A call to one of `ToolOffer.chat_tools`, which the rules have allowed.

    `Runner.answer` brings its result as the text of a `Decision`, or its error as a denial's.
    """

    id: str  # unique within the run
    tool: str
    arguments: str  # a JSON object


@dataclass(frozen=True, kw_only=True)
class RunSpec:
    """All that a host needs for one run, which is one attempt at a turn."""

    run_id: str
    turn_id: str  # the same for each of the turn's runs, and safe as a file name
    conversation: str  # safe as a file or branch name
    job: Job = Job.PROMPT
    host: str = ""  # where the conversation lives; empty: not placed yet
    author: str = ""
    text: str = ""
    needs_skill: bool = False  # it is an error if `text` does not start with `/NAME` of one
    only_proposes: bool = False  # `text` describes a schedule, and is not to be done now
    context: tuple[Quote, ...] = ()
    files: tuple[File, ...] = ()
    tickets: tuple[RepairTicket, ...] = ()  # from a review or a pull request, to be fixed
    about_turn: str = ""  # the `turn_id` that a diff or an undo is of, if its button was pressed
    own_turns: tuple[str, ...] | None = None  # the only ones that an undo may revert; None: any
    backend: str
    fallbacks: tuple[str, ...] = ()
    alternatives: tuple[str, ...] = ()  # other backends, which a person may choose in an outage
    model: str = ""  # wins over `tier`; both apply to `backend` alone
    tier: Tier = "default"
    access: Access = Access.READ_ONLY
    # The run or its channel is under `auto`. Narrower access must not open the sandbox again.
    within_boundary: bool = False
    grants: tuple[str, ...] = ()  # what people allowed, as in `ApprovalRequest.grant`
    always_allowed: tuple[str, ...] = ()  # the grants of hosts that hold in the whole workspace
    denied_hosts: tuple[str, ...] = ()  # the grants of hosts that were denied to earlier runs
    system_prompt: str = ""
    workspace: str = ""  # empty: the host's own default
    repository: Repository | None = None
    worktree: bool = False  # wanted, if the workspace is a git repository
    publishing: Publishing = field(default_factory=Publishing)
    constraints: Constraints = Constraints()
    scope: tuple[str, ...] = ()  # a changed file must match these as well
    check_command: str = ""
    sessions: tuple[AgentSession, ...] = ()
    tasks: tuple[str, ...] = ()  # each a `BackgroundTask.key`
    history: tuple[Exchange, ...] = ()  # the latest, oldest first
    interrupted: tuple[ToolRecord, ...] | None = None  # the tool calls of earlier runs, if any
    budget_usd: float | None = None  # what is left to spend
    answers: tuple[AnsweredQuestion, ...] = ()  # to earlier runs, which did not hear them
    shortens_paths: bool = False  # in what it says, since that is read on another machine
    lends_slot: bool = False  # while the run waits; it must then ask, by `Progress.slot_request`
    tools: ToolOffer = ToolOffer()
    may_stay_silent: bool = False  # no person waits for its answer
    starts_afresh: bool = False  # if it finds a checkout, only runs that stayed silent used that
    is_first_turn: bool = False  # no turn of its conversation has worked on any host yet
    led_by_outsiders: bool = False  # anyone may have written what it acts on, as with an alert


@dataclass(frozen=True, kw_only=True)
class ApprovalRequest:
    """A tool call, a question or a plan that waits for a person."""

    id: str  # unique within the run
    subject: ToolState | Question
    directory: str
    fingerprint: str  # equal exactly when the same thing is asked, in any run
    grant: str = ""  # what `Allow for this conversation` would cover; empty: not offered
    publish: PublishRequest | None = None  # what `subject` stands for, if it is a push of ours
    project: str = ""  # the name of the repository, or else of the workspace's folder
    # Each of the subject's paths that leads out of `directory`, and where it ends up.
    outside: tuple[tuple[str, str], ...] = ()
    asker: str = ""  # such as "the set-up command", if one of ours was running
    # Those under which an earlier version may have stored a card for the same thing.
    former_fingerprints: tuple[str, ...] = ()


@dataclass(frozen=True)
class Charge:
    """What one call used. A run makes more than one for repair rounds and for fallbacks."""

    backend: str
    usage: Usage
    iteration: int = 1


@dataclass(frozen=True)
class Login:
    """What a run last saw of a backend's login."""

    backend: str
    refusal: str = ""  # in the words of the model's server; empty if it has answered since
    is_rate_limited: bool = False  # the login holds, but has hit a usage limit


@dataclass(frozen=True, kw_only=True)
class Progress:
    """A run as it stands, in bounded size. Each replaces the last, so one can be missed."""

    host: str = ""
    blocked: str = ""  # why the run has not started, as with no worker
    step: str = ""
    text: str = ""  # the tail of what is streaming
    session: AgentSession | None = None
    tools: tuple[ToolRecord, ...] = ()  # the latest, and all that are unfinished
    passages: tuple[Passage, ...] = ()  # the latest
    requests: tuple[ApprovalRequest, ...] = ()
    chat_requests: tuple[ChatToolRequest, ...] = ()
    is_retrying: bool = False  # its agent sits out a rate limit or an outage
    slot_request: str = ""  # an id: it has waited, and goes on when `Runner.answer` is given this
    notices: tuple[str, ...] = ()  # for the thread at once; only ever appended to
    charges: tuple[Charge, ...] = ()  # so far
    logins: tuple[Login, ...] = ()

    @property
    def runs_an_allowed_tool_call(self) -> bool:
        """Others do not count: an agent may announce several, and then ask one by one."""
        return any(
            record.verdict == "allowed"
            and record.call.status is ToolStatus.RUNNING
            and not record.call.starts_subagent
            for record in self.tools
        )


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """How a run ended."""

    text: str
    is_verbatim: bool = False  # its paths stay whole: it holds a diff, or a command to paste
    is_error: bool = False
    error_kind: ErrorKind | None = None
    resets_at: int = 0  # when a usage limit ends, in seconds since the epoch; 0 is unknown
    alternatives: tuple[str, ...] = ()  # in an outage, those of the spec that could take over
    stopped: bool = False  # by `Runner.cancel`
    needs_confirming: bool = False  # an undo has only shown what it would revert
    rejected: bool = False  # the model's server refused the message, so no recap may quote it
    host: str = ""
    backend: str = ""  # the one that answered
    session: AgentSession | None = None
    lost_sessions: tuple[str, ...] = ()  # backends whose stored session is gone
    tools: tuple[ToolRecord, ...] = ()
    passages: tuple[Passage, ...] = ()
    notices: tuple[str, ...] = ()  # those of `Progress`, and any later ones
    charges: tuple[Charge, ...] = ()
    logins: tuple[Login, ...] = ()
    files: tuple[File, ...] = ()
    tickets: tuple[RepairTicket, ...] = ()  # a review's findings
    directory: str = ""
    branch: str = ""
    base: str = ""  # the branch that its own started from, or that the shared checkout is on
    changed: tuple[str, ...] = ()
    commit: str = ""
    published: Published | None = None
    left_running: tuple[BackgroundTask, ...] = ()  # `HostInfo.tasks` lists them from now on
    access: Access = Access.NONE  # the run's, if it has left any


class RunLost(Exception):
    """The run is unknown, or its host died. The message, if any, is for the thread."""


@dataclass(frozen=True)
class HostProblem:
    """A channel or a backend that does not work on a host. The fields are as in a `Trouble`."""

    kind: TroubleKind
    subject: str
    detail: str


@dataclass(frozen=True)
class HostInfo:
    name: str
    slots: int
    backends: tuple[str, ...]
    problems: tuple[HostProblem, ...] = ()
    tasks: tuple[BackgroundTask, ...] = ()  # that outcomes have named, until they are dropped


class Runner(Protocol):
    """Gets runs done on hosts: in this process, or on workers."""

    survives_restart: bool  # its runs go on while the hub is away

    @property
    def slots(self) -> int:
        """How many runs can work at once, as of now. At least 1."""

    async def open(self) -> None:
        """Validate, or raise `BackendError`; clear away what a killed process left."""

    async def start(self, spec: RunSpec) -> None:
        """Idempotent on the run id."""

    def watch(self, run_id: str) -> AsyncIterator[Progress | Outcome]:
        """Snapshots and then one outcome, or raise `RunLost`."""

    async def answer(self, run_id: str, request_id: str, decision: Decision) -> None:
        """Idempotent; does nothing if the request no longer waits."""

    async def cancel(self, run_id: str) -> None:
        """The outcome follows once the run's processes have ended."""

    async def hosts(self) -> list[HostInfo]: ...

    async def close(self) -> None: ...
