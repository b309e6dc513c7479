"""What an adapter and the sandbox of a conversation tell each other."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

# Inside a closed sandbox, the proxy and the key relay both answer on this loopback port.
PROXY_PORT = 31280
RELAY_PATH = "/model/"


@dataclass(frozen=True, kw_only=True)
class ModelRoute:
    """A model's server that is reached through the key relay, so that its key stays outside.

    A request for `relay_url` and a path goes to `url` and that path. Wherever a header has the
    placeholder, the relay puts the key.
    """

    name: str  # letters, digits and dashes
    url: str
    key: str = field(repr=False)
    paths: tuple[str, ...]  # globs such as `/v1/messages*`: the only paths below `url` that pass

    @property
    def relay_url(self) -> str:
        return f"http://127.0.0.1:{PROXY_PORT}{RELAY_PATH}{self.name}"

    @property
    def placeholder(self) -> str:
        return f"placeholder-for-{self.name}"


@dataclass(frozen=True, kw_only=True)
class Needs:
    """What one program needs in a sandbox, beyond what every program there gets."""

    # Folders that it writes. The conversation has its own of each, at the same path.
    state: tuple[Path, ...] = ()
    # The operator's files and folders that it may read, such as settings. Missing ones are skipped.
    readable: tuple[Path, ...] = ()
    # Maps a path inside to the file or folder of ours that is shown there, read-only.
    substitutes: Mapping[Path, Path] = field(default_factory=dict)

    # These matter only in a closed sandbox.
    routes: tuple[ModelRoute, ...] = ()
    hosts: tuple[str, ...] = ()  # reached without a card, written as in NETWORK_ALLOW
    ports: tuple[int, ...] = ()  # of the machine's loopback, reached at the same port inside


@dataclass(frozen=True)
class Command:
    argv: list[str]
    env: dict[str, str] = field(repr=False)


class Sandbox(Protocol):
    """The sandbox of one conversation. Calls whose sandboxes are equal may share a process."""

    @property
    def is_closed(self) -> bool:
        """Whether it shows only chosen files, and has no network but the proxy and the relay."""

    @property
    def handed_files(self) -> Path:
        """A folder that we write, and that programs inside can only read."""

    @property
    def scratch(self) -> Path:
        """A folder that programs inside can write, at the same path as we see it."""

    def own_folder(self, state: Path) -> Path:
        """Where we find the conversation's own copy of one of `Needs.state`.

        An agent writes there, so use `backends.beneath` to open anything in it.
        """

    def enclose(
        self, argv: Sequence[str], directory: Path, env: Mapping[str, str], needs: Needs
    ) -> Command:
        """The command that runs an agent's program inside. Blocks, and may raise `OSError`."""

    def enclose_tool(self, argv: Sequence[str], directory: Path, env: Mapping[str, str]) -> Command:
        """As `enclose`, for a command that an agent runs. If closed, it gets no vendor's key."""
