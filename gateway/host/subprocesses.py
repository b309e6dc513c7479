"""Starts the programs that the host itself runs: git, `gh`, hooks and the operator's commands."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from backends.process.spawn import Completed, run_command
from backends.text import clip
from backends.types import Confine
from backends.user_folders import gh_folder, xdg_home
from gateway.host.errors import HostError
from gateway.masking import Masker
from gateway.text import fenced

MAX_OUTPUT_BYTES = 256 * 2**20
_MAX_SHELL_OUTPUT_BYTES = 2**20
_MAX_QUOTED_CHARS = 1_500
_DELETE_SECONDS = 3_600

# The variables that let git and `gh` reach a remote, and git sign a commit.
CREDENTIAL_VARIABLES = (
    "SSH_AUTH_SOCK",
    "SSH_ASKPASS",
    "GIT_SSH*",
    "GIT_ASKPASS",
    "GIT_SSL_*",
    "GIT_CONFIG_GLOBAL",
    "GH_*",
    "GITHUB_TOKEN",
    "GITHUB_ENTERPRISE_TOKEN",
    "GNUPGHOME",
)


def gh_folders(environ: Mapping[str, str]) -> list[Path]:
    """Where `gh` may keep a login: the usual place, and the one that the operator has chosen."""
    usual = xdg_home(environ, "CONFIG") / "gh"
    chosen = gh_folder(environ)
    return [usual] if chosen == usual else [usual, chosen]


@dataclass(frozen=True, kw_only=True)
class CommandRunner:
    """Starts a program with a scrubbed environment, and inside the sandbox if there is one."""

    env: Mapping[str, str] = field(repr=False)
    credentials: Mapping[str, str] = field(repr=False)  # given only by `online`
    timeout: float
    masker: Masker = field(default_factory=Masker)
    state_dir: Path | None = None
    confine: Confine | None = None
    confine_shell: Confine | None = None  # used by `shell` in the place of `confine`, if set

    async def run(
        self,
        argv: Sequence[str],
        directory: Path,
        *,
        writable: Sequence[Path] = (),
        env: Mapping[str, str] | None = None,
        stdin: bytes = b"",
        max_output: int = MAX_OUTPUT_BYTES,
    ) -> Completed:
        """Run a program. In a sandbox, it may write to `directory` and to the `writable` paths."""
        try:
            return await run_command(
                await self._confined(argv, directory, writable),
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
        runner = replace(self, confine=self.confine_shell or self.confine)
        return failure(await runner.run(argv, directory, max_output=_MAX_SHELL_OUTPUT_BYTES))

    def quote(self, output: str) -> str:
        """A program's output as a code block for a reply."""
        # Mask before cutting, or half a secret could slip through.
        return fenced(clip(self.masker.mask(output), _MAX_QUOTED_CHARS))

    def online(self, timeout: float) -> CommandRunner:
        """A runner that has the host's credentials and no sandbox.

        Never use it on files or git config that an agent could have written.
        """
        env = {**self.env, **self.credentials}
        return replace(self, env=env, confine=None, confine_shell=None, timeout=timeout)

    async def _confined(
        self, argv: Sequence[str], directory: Path, writable: Sequence[Path]
    ) -> list[str]:
        if not self.confine:
            return list(argv)
        try:
            return await asyncio.to_thread(self.confine, argv, directory, writable)
        except OSError as error:
            raise HostError(f"Cannot make a sandbox for `{argv[0]}`: {error}") from None


async def delete_tree(top: Path) -> None:
    """Delete as much as possible of a folder. No agent may still be able to write there.

    `shutil.rmtree` gives up on deep nesting, and on read-only folders such as Go's cache has.
    """
    env = {"PATH": os.pathsep.join([os.defpath, *os.get_exec_path()])}
    path = str(top.absolute())
    if not top.is_symlink():  # chmod would follow this link, though none below it
        chmod = ["chmod", "-R", "u+rwX", path]
        await run_command(chmod, cwd=top.parent, env=env, timeout=_DELETE_SECONDS)
    await run_command(["rm", "-rf", path], cwd=top.parent, env=env, timeout=_DELETE_SECONDS)


async def delete_contents(folder: Path, *, but: str) -> None:
    for entry in list(folder.iterdir()):
        if entry.name != but:
            await delete_tree(entry)


def failure(completed: Completed) -> str | None:
    """How a program failed, and on the next lines what it printed. None if it succeeded."""
    if completed.timed_out:
        headline = "timed out"
    elif completed.returncode != 0:
        headline = f"exited with {completed.returncode}"
    else:
        return None
    output = (completed.stdout + completed.stderr).decode(errors="replace")
    return f"{headline}\n{output}".strip()
