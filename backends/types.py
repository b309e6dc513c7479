"""The one interface between threadhand and an agent."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Literal, Protocol, runtime_checkable

from backends.sandbox import Command, Sandbox
from backends.toolbox import SuppliedTool


class BackendName(StrEnum):
    """The built-in backends. Plug-ins add names of their own."""

    CLAUDE = "claude"
    CODEX = "codex"
    GEMINI = "gemini"
    OPENCODE = "opencode"
    COPILOT = "copilot"
    CURSOR = "cursor"
    ACP = "acp"
    ANTHROPIC = "anthropic"
    OPENAI = "openai"
    ECHO = "echo"


class BackendError(Exception):
    """A backend cannot run as configured. The message names the cause and the fix."""


class Access(StrEnum):
    """What an agent may do, narrowest first."""

    NONE = "none"
    READ_ONLY = "read-only"
    ASK = "ask"
    AUTO = "auto"  # for settings and runs; an adapter is never given it
    FULL = "full"

    def within(self, limit: Access) -> Access:
        return min(self, limit, key=list(Access).index)


class ErrorKind(StrEnum):
    TIMEOUT = "timeout"
    SESSION_LOST = "session_lost"
    AUTH = "auth"
    RATE_LIMIT = "rate_limit"
    UNAVAILABLE = "unavailable"  # the model's server is down or out of reach
    MAX_TURNS = "max_turns"
    FAILED = "failed"


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What a backend can do in the mode that it was created in."""

    sessions: bool = False
    approvals: bool = False  # asks before it writes or runs a command
    tools: bool = False
    tool_filter: bool = False  # honours `allowed_tools`
    no_tools: bool = True  # can run with every tool switched off
    files: bool = False  # this and the next two: what it can offer under read-only access
    fetch: bool = False
    search: bool = False
    images: bool = False
    effort: bool = False
    max_turns: bool = False
    reads_anywhere: bool = False  # reads outside its directory without asking
    compact: bool = False  # honours `TurnRequest.compact`
    repository_setup: bool = False  # gives its agent the repository's instructions and skills
    filters_searches: bool = False  # its searches leave out what the repository's settings deny
    sandbox: bool = False  # starts every process through `TurnRequest.sandbox`
    supplied_tools: bool = False  # offers its agent `TurnRequest.tools`
    awaits_checkpoint: bool = False  # honours `TurnRequest.until_checkpointed`
    cheap_model: str | None = None
    strong_model: str | None = None


# (argv, working directory, the agent's own state paths) -> the argv to run in its place.
Confine = Callable[[Sequence[str], Path, Sequence[Path]], list[str]]


@dataclass(frozen=True, kw_only=True)
class BackendAdapterConfig:
    """What stays the same from call to call."""

    cli_path: str | None = None
    mode: Literal["live", "oneshot"] = "live"
    model: str | None = None
    effort: str | None = None
    permission_mode: str | None = None  # the CLI's own name for one
    allowed_tools: tuple[str, ...] | None = None  # Claude-style names; None is all
    max_turns: int = 100
    timeout_ms: int = 1_800_000
    # Where variables are taken from; None is os.environ. An agent gets only the basics,
    # its vendor's own, and those named in `pass_env`.
    env: Mapping[str, str] | None = field(default=None, repr=False)
    pass_env: tuple[str, ...] = ()
    state_dir: Path | None = None  # process records, histories, totals; None is temporary
    acp_command: str | None = None
    mcp_tools: bool = False  # offer our own tools to an ACP agent
    context_tokens: int = 128_000  # the direct backends compact their history to fit
    max_warm: int = 8
    idle_seconds: float = 600
    confine: Confine | None = None
    follows_tasks: bool = False  # the caller acts on what `FollowsTasks` lists


@dataclass(frozen=True)
class Attachment:
    """A file on the agent's machine."""

    path: Path
    media_type: str

    @property
    def is_image(self) -> bool:
        return self.media_type.startswith("image/")


async def at_once() -> None:
    """For when there is nothing to wait for."""


@dataclass(frozen=True, kw_only=True)
class TurnRequest:
    """One call: a prompt for an agent, and where and how it may work."""

    prompt: str
    directory: Path
    message: str | None = None  # the person's own words, which end the prompt, if known apart
    session_id: str | None = None
    model: str | None = None  # model and effort override the config's
    effort: str | None = None
    system_prompt: str = ""
    access: Access = Access.READ_ONLY
    attachments: tuple[Attachment, ...] = ()
    uploads: Path | None = None  # a folder to read from: this and earlier calls' attachments
    compact: bool = False  # summarise the session in place, and ignore the prompt
    # Whether a file of the repository may be put into the agent's instructions. None: any may.
    may_read: Callable[[Path], bool] | None = field(default=None, repr=False, compare=False)
    cloned_from: Path | None = None  # the operator's checkout, if `directory` is in a clone of it
    sandbox: Sandbox | None = None  # the conversation's; it takes the place of `config.confine`
    # The repository's hooks, plug-ins and MCP servers may start, since a closed sandbox holds them.
    runs_repository_code: bool = False
    tools: tuple[SuppliedTool, ...] = ()  # besides its own, and under read-only access too
    withholds_web: bool = False  # read-only access has no web tool, whatever `allowed_tools` says
    # The directory's files may still be being recorded. Await this before anything can change them
    # without asking, as a hook could. It is awaited for you unless you have `awaits_checkpoint`.
    until_checkpointed: Callable[[], Awaitable[None]] = field(
        default=at_once, repr=False, compare=False
    )


@dataclass(frozen=True, kw_only=True)
class Usage:
    """One call's share, never a session's running total."""

    prompt_tokens: int = 0  # cached ones included
    completion_tokens: int = 0
    cached_tokens: int = 0
    cost_usd: float | None = None  # None is unknown
    is_estimated: bool = False
    model: str | None = None

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens


class ToolKind(StrEnum):
    READ = "read"  # read, list, glob or grep
    EDIT = "edit"  # write, edit, move or delete
    EXECUTE = "execute"
    FETCH = "fetch"
    SEARCH = "search"  # the web
    THINK = "think"  # to-do lists and the like: no effect outside the agent
    OTHER = "other"


class ToolStatus(StrEnum):
    RUNNING = "running"  # announced: it may also be waiting for `Authorize`
    DONE = "done"
    FAILED = "failed"


@dataclass(frozen=True, kw_only=True)
class Folders:
    """The folders whose long names people are spared, when a tool call is shown to them."""

    directory: str  # the request's
    real_directory: str = ""  # the same with its links followed, if that differs
    attachments: str = ""  # the turn's, beside those of the conversation's other turns


@dataclass(frozen=True, kw_only=True)
class ToolState:
    """One tool call, the same on every backend. Later states replace earlier ones by id."""

    id: str
    name: str
    kind: ToolKind = ToolKind.OTHER
    status: ToolStatus = ToolStatus.RUNNING
    command: str = ""  # EXECUTE: exactly what will run, never the model's description
    directory: str = ""  # EXECUTE: where, if not in the request's directory
    paths: tuple[str, ...] = ()  # absolute, or relative to the request's directory
    detail: str = ""  # EDIT: a unified diff. FETCH: the URL. Otherwise the arguments.
    filtered: bool = False  # READ of a folder: each file is put to `Authorize` before it is shown
    # THINK: the tool call is a sub-agent, and is RUNNING until that ends. `detail` names its task.
    starts_subagent: bool = False
    by_subagent: str = ""  # the task of the sub-agent that makes this tool call
    reason: str = ""  # why, in the model's own words. People see it, and no rule does.
    folders: Folders | None = field(default=None, compare=False)  # the host fills this in


@dataclass(frozen=True)
class Question:
    """The agent's own question, or a plan that it wants accepted."""

    text: str
    choices: tuple[str, ...] = ()
    is_plan: bool = False
    descriptions: tuple[str, ...] = ()  # of the choices, in their order; any may be empty


class PermissionOption(StrEnum):
    ALLOW = "allow"
    ALLOW_CONVERSATION = "allow_conversation"  # the host remembers; an agent hears "once"
    DENY = "deny"


@dataclass(frozen=True)
class Decision:
    option: PermissionOption
    text: str = ""  # the answer to a question, or the reason for a denial
    by: str = ""  # the person or rule
    # `text` holds a person's own reason for a denial, so the agent must get it in some way.
    has_reason: bool = field(default=False, compare=False)

    @property
    def allowed(self) -> bool:
        return self.option is not PermissionOption.DENY


@dataclass(frozen=True)
class SessionStarted:
    session_id: str


@dataclass(frozen=True)
class TextDelta:
    text: str


@dataclass(frozen=True)
class Note:
    """Something for people to read at once. It is not repeated in the answer."""

    text: str
    is_about_tools: bool = False  # it says that the agent lacks some, so it can wait for the answer


@dataclass(frozen=True)
class Retrying:
    """A model request failed, and the agent will try it again."""

    kind: ErrorKind
    message: str  # with the reset time, if known


@dataclass(frozen=True)
class Spent:
    """The call's usage so far."""

    usage: Usage


@dataclass(frozen=True)
class Cancelled:
    """The last event of a cancelled call, which has no result to carry its log."""

    raw_log: str


Event = SessionStarted | TextDelta | Note | ToolState | Retrying | Spent | Cancelled
StreamCallback = Callable[[Event], Awaitable[None]]
Authorize = Callable[[ToolState | Question], Awaitable[Decision]]


@dataclass(frozen=True)
class ContextFill:
    """How much of the model's context a session takes up."""

    tokens: int
    limit: int = 0  # 0 is unknown


@dataclass(frozen=True)
class BackendEventResult:
    response_text: str
    session_id: str | None = None
    is_error: bool = False
    error_kind: ErrorKind | None = None
    usage: Usage | None = None
    raw_log: str = ""
    context: ContextFill | None = None
    rejected: bool = False  # the model's server would not take what the request held
    advice: str = ""  # the end of an error's text that is ours, and not the vendor's


class BackendAdapter(Protocol):
    """Calls may run at once, though never two on one session.

    Cancelling `execute` cancels the call, and returns only when its processes have ended.
    """

    name: str
    capabilities: Capabilities

    async def validate(self) -> None:
        """Raise `BackendError` if no call could be made."""

    async def execute(
        self, request: TurnRequest, on_event: StreamCallback, authorize: Authorize
    ) -> BackendEventResult: ...

    async def close(self) -> None: ...


@dataclass(frozen=True)
class Installation:
    path: str
    version: str
    logged_in: bool | None  # None: the CLI has no way to tell
    login_hint: str


@runtime_checkable
class LocalProgram(Protocol):
    """What an adapter for a CLI offers beyond `BackendAdapter`."""

    async def inspect(self) -> Installation: ...

    async def release(self, session_id: str) -> None:
        """End whatever is kept running for the session, which stays resumable."""

    def resume_command(self, session_id: str) -> list[str] | None:
        """The argv that continues the session in a terminal."""


@runtime_checkable
class SandboxedProgram(Protocol):
    """What an adapter for a CLI offers for the sandbox of a request, whose prompt is ignored."""

    async def try_in_sandbox(self, request: TurnRequest) -> tuple[str, ...]:
        """Name each credential that goes in with it. Raise `BackendError` if it cannot start."""

    def in_terminal(self, request: TurnRequest) -> AbstractAsyncContextManager[Command]:
        """The command that continues the session in a terminal. Run it inside the block."""
