"""What a CLI's module supplies: data and pure functions. The adapters do the rest."""

from __future__ import annotations

import hashlib
import uuid
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from backends.access import ReadOnlyTools, read_only_tools
from backends.cli.confined.confinement import Confinement
from backends.cli.confined.moving_in import Move
from backends.cli.door import DoorPass
from backends.cli.records import Json, json_records
from backends.files import write_atomically
from backends.repository.setup import Setup
from backends.sandbox import Sandbox
from backends.types import (
    BackendAdapterConfig,
    BackendEventResult,
    Capabilities,
    Event,
    TurnRequest,
    Usage,
)

if TYPE_CHECKING:
    from backends.cli.live.protocol import Connection, StartedProcess

# `RunningTotals.share`: from a session's id, its running total and perhaps the CLI's own count
# for the call, to the call's usage.
Share = Callable[[str, Usage, Usage | None], Usage]


def whole_total(session_id: str, total: Usage, own_count: Usage | None) -> Usage:
    """The `Share` that knows of no earlier calls."""
    return total


@dataclass(frozen=True)
class LaunchContext:
    """All that a launch depends on."""

    config: BackendAdapterConfig
    request: TurnRequest  # with the config's model and effort filled in
    folder: Path  # for files that we hand the CLI; it stays visible in the sandbox
    env: Mapping[str, str] = field(default_factory=dict, repr=False)  # what the CLI inherits
    setup: Setup = field(default_factory=Setup, repr=False)
    confinement: Confinement | None = None  # set when it runs in the request's sandbox
    door: DoorPass | None = None  # set when it is to be given our MCP server

    def own_folder(self, state: Path) -> Path:
        """Where we find what the CLI writes to one of its state folders.

        An agent can write there too, so use `backends.beneath` to open anything in it.
        """
        sandbox = self.request.sandbox
        return sandbox.own_folder(state) if sandbox else state

    def beneath(self, state: Path, path: Path) -> tuple[Path, Path]:
        """The `top` and `path` with which `backends.beneath` opens a file in `own_folder(state)`.

        Without a sandbox, a link on the way to it is the operator's, and is followed.
        """
        if self.request.sandbox:
            return self.own_folder(state), path
        folder = path.parent.resolve()
        return folder, folder / path.name

    @property
    def read_only_tools(self) -> ReadOnlyTools | None:
        """The tools that the agent is limited to, or None under `ask` and `full`.

        With no tool at all it is falsy too, so compare with `is None`.
        """
        tools = read_only_tools(self.request.access, self.config.allowed_tools)
        if tools and self.request.withholds_web:
            return ReadOnlyTools(files=tools.files)
        return tools

    def readable(self, *, images: bool = True) -> list[Path]:
        """The folders that hold attachments.

        They stay the same from call to call where possible, so that a process can be used again.
        `images` is false for a CLI that is sent images, and so need not read them.
        """
        uploads = self.request.uploads
        folders = {
            each.path.parent for each in self.request.attachments if images or not each.is_image
        }
        # Each directory has its own uploads folder. Leaving it out while it is empty lets calls
        # in different directories share a process.
        if uploads and any(uploads.glob("*")):
            folders = {folder for folder in folders if not folder.is_relative_to(uploads)}
            folders.add(uploads)
        return sorted(folders)

    def file(self, name: str, text: str) -> Path:
        """Write a file for the CLI, alone in a folder.

        The same text gives the same path, so that the launches of two calls can be equal.
        """
        data = text.encode(errors="replace")
        digest = hashlib.sha256(name.encode() + data).hexdigest()[:16]
        path = self.folder / digest / name
        # Compared each time, since it may hold a policy and an agent may have written here.
        if not path.is_file() or path.read_bytes() != data:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(path, data, sync=False)
        return path

    @cached_property
    def scratch(self) -> Path:
        """A path for the CLI to write during one one-shot call. It is removed afterwards."""
        sandbox = self.request.sandbox
        folder = sandbox.scratch if sandbox else self.folder
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder / f"{uuid.uuid4().hex}.out"


class PromptDelivery(Enum):
    STDIN = auto()
    ARGUMENT = auto()  # last, so after any subcommand; on stdin when too long for argv


@dataclass(frozen=True)
class Launch:
    """How to start the CLI for one call."""

    args: Sequence[str]  # after the command
    env: Mapping[str, str] = field(default_factory=dict)  # added to the inherited variables
    prompt: str | None = None  # one-shot: sent in place of the request's, e.g. escaped
    session_id: str | None = None  # a new session's id, when we choose it


@dataclass(frozen=True)
class Output:
    """What a one-shot process left behind."""

    stdout: str
    stderr: str = ""
    returncode: int = 0
    scratch: str = ""  # what the CLI wrote to `LaunchContext.scratch`
    share: Share = whole_total  # for a CLI that reports a running total
    transcript: str = ""  # from `OneShot.transcript`

    @cached_property
    def records(self) -> list[Json]:
        return json_records(self.stdout)


@dataclass(frozen=True, kw_only=True)
class OneShot:
    """How to drive the CLI with a new process for each call."""

    launch: Callable[[LaunchContext], Launch]
    # The adapter adds the raw log and a missing session id, and makes any non-zero exit an
    # error that quotes stderr.
    parse: Callable[[Output], BackendEventResult]
    delivery: PromptDelivery = PromptDelivery.STDIN
    events: Callable[[Json], Iterable[Event]] = lambda record: ()  # from each line of stdout
    stderr_events: Callable[[str], Iterable[Event]] = lambda line: ()
    # What it keeps of the call in its own files, given the session's id. Read in a thread.
    transcript: Callable[[LaunchContext, str], str] | None = None
    cumulative: bool = False  # the usage that it reports is the session's running total


@dataclass(frozen=True, kw_only=True)
class Live:
    """How to drive the CLI with a process that keeps running between calls."""

    # Calls whose launches are equal may use the same process.
    launch: Callable[[LaunchContext], Launch]
    connect: Callable[[StartedProcess], Awaitable[Connection]]
    capabilities: Capabilities | None = None  # None: the agent's own, with approvals
    shared: bool = True  # one process can hold many sessions
    session_variable: str | None = None  # holds the session id in its tools' environment
    # A file of its settings with an MCP server that has the name of ours, and may take its place.
    file_with_namesake: Callable[[LaunchContext], Path | None] = lambda context: None
    # Whether a prompt could lead to a change of files that we are not asked about, as by a hook.
    # It is also given the names of the tools that the process has called so far.
    may_write_unasked: Callable[[LaunchContext, Collection[str]], bool] = lambda *_: True


@dataclass(frozen=True, kw_only=True)
class CliSpec:
    """All that the adapters need to know about one vendor's CLI."""

    name: str
    commands: tuple[str, ...]  # tried in order on PATH; `cli_path` overrides them
    capabilities: Capabilities  # in one-shot mode
    oneshot: OneShot | None
    live: Live
    install_hint: str
    login_hint: str
    takes_built_in_tools: bool = False  # our file and shell tools, under `config.mcp_tools`
    help_args: tuple[str, ...] = ("--help",)
    help_flags: tuple[str, ...] = ()  # its help must show these; with none, help is not run
    own_env: tuple[str, ...] = ()  # variables to pass on: names, or prefixes ending in `*`
    # Further variables that the CLI's own configuration names. Any of them counts as a login.
    config_variables: Callable[[Mapping[str, str]], Sequence[str]] = lambda env: ()
    # The same for its tools, such as MCP servers. These are no sign of a login.
    tool_variables: Callable[[Mapping[str, str]], Sequence[str]] = lambda env: ()
    # What it must be able to write, given its environment. This is for `config.confine`.
    state_paths: Callable[[Mapping[str, str]], Sequence[Path]] = lambda env: ()
    # How it runs in the request's sandbox. The context's variables are still the operator's. It is
    # called in a thread, before each call, and may raise `CallError`. A file that it writes with
    # `context.file` is seen inside only if its `Needs` name it.
    confinement: Callable[[LaunchContext, Sandbox], Confinement] | None = None
    # Brings a session in before it is first resumed in a sandbox, or in another directory there.
    move_in: Callable[[LaunchContext, Move], Awaitable[None]] | None = None
    # The command to run, where that is not simply `config.cli_path`. May raise `BackendError`.
    command: Callable[[BackendAdapterConfig], str | None] = lambda config: config.cli_path
    # A command that must finish before any call starts, such as a first-time set-up; else empty.
    setup_args: Callable[[LaunchContext], Sequence[str]] = lambda context: ()
    resume_args: Callable[[str], Sequence[str]] | None = None  # for a person's terminal
    login_args: tuple[str, ...] = ()  # exits 0 only when logged in
    key_variables: tuple[str, ...] = ()  # any of these counts as a login
    # Takes the message sent after that time out of the session, while no process has it open.
    retract: Callable[[LaunchContext, datetime], None] | None = None

    @property
    def install_advice(self) -> str:
        return _as_sentence(self.install_hint, "Install it with")

    @property
    def login_advice(self) -> str:
        return _as_sentence(self.login_hint, "Log in with")


def _as_sentence(hint: str, lead: str) -> str:
    """A hint that starts with a capital is a sentence already. Any other is a bare command."""
    if hint[:1].isupper():
        return f"{hint.rstrip('.')}."
    return f"{lead}: {hint}"


def option(flag: str, value: object) -> list[str]:
    """The flag with its value, or nothing when that is unset."""
    return [flag, str(value)] if value else []
