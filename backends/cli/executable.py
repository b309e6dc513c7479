"""An agent's CLI on this machine: finding it, and checking it."""

from __future__ import annotations

import asyncio
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from backends.cli.fingerprint import fingerprint
from backends.cli.passed_checks import PassedChecks
from backends.cli.spec import CliSpec
from backends.process.spawn import Completed, run_command
from backends.types import BackendAdapterConfig, BackendError, Installation

PROBE_SECONDS = 90  # on its first start, a CLI may unpack itself
MAX_QUOTED_CHARS = 500
_PATH_SETTING = "BACKEND_CLI_PATH for the main backend, or its `command` in CONFIG_FILE for another"


class Executable:
    """Runs it only outside any sandbox, and in the root folder."""

    def __init__(self, spec: CliSpec, config: BackendAdapterConfig, env: Mapping[str, str]) -> None:
        self._spec = spec
        self._config = config
        self._env = env

    def locate(self) -> str:
        """The program's absolute path. Raises `BackendError`, saying where it was looked for."""
        chosen = self._spec.command(self._config)
        candidates = [os.path.expanduser(chosen)] if chosen else self._spec.commands
        search_path = self._env.get("PATH", os.defpath)
        for candidate in candidates:
            if found := shutil.which(candidate, path=search_path):
                return os.path.abspath(found)

        if not chosen or os.sep not in chosen:
            names = " or ".join(f"`{candidate}`" for candidate in candidates)
            problem = f"{names} was not found on PATH ({search_path})"
        elif os.path.exists(candidates[0]):
            problem = f"{chosen} is not executable"
        else:
            problem = f"{chosen} does not exist"
        raise BackendError(
            f"No {self._spec.name} CLI was found: {problem}. "
            f"{self._spec.install_advice} Or give its path in {_PATH_SETTING}."
        )

    async def inspect(self) -> Installation:
        done = await self.probe(["--version"])
        version, _, _ = done.stdout.decode(errors="replace").strip().partition("\n")
        logged_in = await self._is_logged_in()
        return Installation(self.locate(), version, logged_in, self._spec.login_hint)

    async def check(self, passed: PassedChecks) -> None:
        """Raise `BackendError` unless the program is there, and is the one that we expect."""
        spec = self._spec
        path = self.locate()
        if not spec.help_flags:
            return
        # Taken first, so that a program that is replaced during its check is checked again.
        question = [spec.help_args, spec.help_flags]
        known_as = await asyncio.to_thread(fingerprint, Path(path), self._env, question)
        if known_as is None:
            await self._check_help(path)
        elif not await asyncio.to_thread(passed.has, known_as):
            await self._check_help(path)
            await asyncio.to_thread(passed.add, known_as, spec.state_paths(self._env))

    async def _check_help(self, path: str) -> None:
        spec = self._spec
        done = await self.probe(spec.help_args)
        shown = (done.stdout + done.stderr).decode(errors="replace")
        missing = [flag for flag in spec.help_flags if flag not in shown]
        if not missing:
            return
        problem = "timed out" if done.timed_out else f"does not show {', '.join(missing)}"
        quote = f" It said: {shown.strip()[-MAX_QUOTED_CHARS:]}" if done.returncode else ""
        raise BackendError(
            f"{path} is not a {spec.name} CLI that we can drive: its "
            f"`{' '.join(spec.help_args)}` {problem}. Update it, or check {_PATH_SETTING}. "
            f"{spec.install_advice}{quote}"
        )

    async def _is_logged_in(self) -> bool | None:
        """None if there is no key, and the CLI has no way to tell."""
        key_variables = [*self._spec.key_variables, *self._spec.config_variables(self._env)]
        if any(self._env.get(name) for name in key_variables):
            return True
        if not self._spec.login_args:
            return None
        done = await self.probe(self._spec.login_args)
        return done.returncode == 0

    async def probe(self, args: Sequence[str]) -> Completed:
        path = self.locate()
        try:
            return await run_command(
                [path, *args], cwd=Path(os.sep), env=self._env, timeout=PROBE_SECONDS
            )
        except OSError as error:
            raise BackendError(
                f"The {self._spec.name} backend cannot run {path}: {error.strerror}. "
                f"Reinstall it, or correct {_PATH_SETTING}."
            ) from error
