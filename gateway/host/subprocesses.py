"""Starts the programs that the host itself runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from backends.process.spawn import Completed, run_command
from backends.text import clip
from backends.types import Confine
from gateway.host.errors import HostError
from gateway.masking import Masker
from gateway.text import fenced

MAX_OUTPUT = 256 * 2**20


@dataclass(frozen=True, kw_only=True)
class CommandRunner:
    """How the host starts a program: with a scrubbed environment, confined if a sandbox is on."""

    env: Mapping[str, str] = field(repr=False)
    credentials: Mapping[str, str] = field(repr=False)  # for git's transport and `gh` alone
    timeout: float
    masker: Masker = field(default_factory=Masker)
    state_dir: Path | None = None
    confine: Confine | None = None

    async def run(
        self,
        argv: Sequence[str],
        directory: Path,
        *,
        writable: Sequence[Path] = (),
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        max_output: int = MAX_OUTPUT,
    ) -> Completed:
        try:
            return await run_command(
                self.confine(argv, directory, writable) if self.confine else list(argv),
                cwd=directory,
                env={**self.env, **(env or {})},
                stdin=stdin,
                timeout=self.timeout,
                state_dir=self.state_dir,
                max_output=max_output,
            )
        except FileNotFoundError as error:
            raise HostError(f"Cannot run `{argv[0]}`: `{error.filename}` was not found.") from None

    async def shell(self, command: str, directory: Path) -> str | None:
        """Run one of the operator's commands. Return how it failed, if it did."""
        argv = ["/bin/sh", "-c", f"exec 2>&1\n{command}"]
        return failure(await self.run(argv, directory, max_output=2**20))

    def quote(self, output: str) -> str:
        """For a reply. Masked before it is cut, or half a secret could slip through."""
        return fenced(clip(self.masker.mask(output), 1_500))

    def online(self, timeout: float) -> CommandRunner:
        """With the host's credentials, so never for anything that an agent can write."""
        return replace(self, env={**self.env, **self.credentials}, confine=None, timeout=timeout)


def failure(done: Completed) -> str | None:
    if done.returncode == 0 and not done.timed_out:
        return None
    how = "timed out" if done.timed_out else f"exited with {done.returncode}"
    return f"{how}\n{(done.stdout + done.stderr).decode(errors='replace')}".strip()
