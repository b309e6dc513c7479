"""An agent's CLI on this machine: finding it, checking it, and starting it."""

from __future__ import annotations

import asyncio
import os
import shutil
import tempfile
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

from backends.access import refusal
from backends.cli.running_totals import RunningTotals
from backends.cli.spec import CliSpec, Launch, LaunchContext
from backends.errors import CallError, error_result
from backends.process.environment import agent_environment
from backends.process.spawn import Completed, Process, run_command, spawn
from backends.repository.setup import read_setup
from backends.types import (
    BackendAdapterConfig,
    BackendError,
    BackendEventResult,
    Capabilities,
    ErrorKind,
    Installation,
    TurnRequest,
)

_PROBE_SECONDS = 90  # a first run may unpack itself
_KEEP_SECONDS = 180 * 86400  # totals, and the files that we hand a CLI


class Program:
    def __init__(
        self, agent: CliSpec, config: BackendAdapterConfig, capabilities: Capabilities
    ) -> None:
        self._agent, self._config, self._capabilities = agent, config, capabilities
        own = (*agent.own_env, *agent.key_variables)
        basics = agent_environment(config, own)
        named = (*agent.config_variables(basics), *agent.tool_variables(basics))
        self._env = agent_environment(config, (*own, *named))
        self._setting_up = asyncio.Lock()
        self._temporary: tempfile.TemporaryDirectory[str] | None = None

    @cached_property
    def _state_dir(self) -> Path:
        if self._config.state_dir:
            return self._config.state_dir.absolute()
        self._temporary = tempfile.TemporaryDirectory(prefix="threadhand-")
        return Path(self._temporary.name)

    @cached_property
    def totals(self) -> RunningTotals:
        return RunningTotals(self._state_dir / "totals" / self._agent.name)

    def locate(self) -> str:
        agent = self._agent
        chosen = agent.command(self._config)
        candidates = [os.path.expanduser(chosen)] if chosen else agent.commands
        search = self._env.get("PATH", os.defpath)
        for candidate in candidates:
            if found := shutil.which(candidate, path=search):
                return os.path.abspath(found)
        if chosen and os.sep in chosen:
            problem = "is not executable" if os.path.exists(candidates[0]) else "does not exist"
            where = f"{chosen} {problem}"
        else:
            where = f"`{'` or `'.join(candidates)}` was not found on PATH ({search})"
        raise BackendError(
            f"The {agent.name} backend cannot start: {where}. "
            f"{_sentence(agent.install_hint, 'Install it with')} Or set BACKEND_CLI_PATH to it."
        )

    async def validate(self) -> None:
        agent, path = self._agent, self.locate()
        await asyncio.to_thread(self._prune)
        if not agent.help_flags:
            return
        done = await self._probe(agent.help_args)
        shown = (done.stdout + done.stderr).decode(errors="replace")
        if missing := [flag for flag in agent.help_flags if flag not in shown]:
            problem = "timed out" if done.timed_out else f"does not show {', '.join(missing)}"
            said = f" It said: {shown.strip()[-500:]}" if done.returncode else ""
            raise BackendError(
                f"{path} is not a {agent.name} CLI that we can drive: its "
                f"`{' '.join(agent.help_args)}` {problem}. Check BACKEND_CLI_PATH, or update it. "
                f"{_sentence(agent.install_hint, 'Install it with')}{said}"
            )

    async def inspect(self) -> Installation:
        agent = self._agent
        version = (await self._probe(["--version"])).stdout.decode(errors="replace").strip()
        keys = [*agent.key_variables, *agent.config_variables(self._env)]
        logged_in: bool | None = any(map(self._env.get, keys)) or None
        if not logged_in and agent.login_args:
            logged_in = (await self._probe(agent.login_args)).returncode == 0
        return Installation(self.locate(), version.partition("\n")[0], logged_in, agent.login_hint)

    def resume_command(self, session_id: str) -> list[str] | None:
        agent = self._agent
        if agent.resume_args is None:
            return None
        return [agent.command(self._config) or agent.commands[0], *agent.resume_args(session_id)]

    async def context(self, request: TurnRequest) -> LaunchContext:
        """Raises `CallError` for a turn that must not start."""
        config = self._config
        if gap := refusal(self._agent.name, self._capabilities, request.access, config):
            raise CallError(gap, ErrorKind.FAILED)
        if not request.directory.is_dir():
            gone = f"The working directory {request.directory} does not exist. Create it again."
            raise CallError(gone, ErrorKind.FAILED)
        if request.session_id and request.session_id.startswith("-"):  # it would be an option
            raise CallError("The stored session id is damaged.", ErrorKind.SESSION_LOST)
        request = replace(
            request,
            directory=request.directory.absolute(),
            model=request.model or config.model,
            effort=request.effort or config.effort,
        )
        folder = self._state_dir / "files" / self._agent.name
        return LaunchContext(config, request, folder, self._env, await read_setup(request, config))

    async def start(self, launch: Launch, context: LaunchContext) -> Process:
        directory, env = context.request.directory, {**self._env, **launch.env}

        def command(args: Sequence[str]) -> list[str]:
            argv = [self.locate(), *args]
            if confine := self._config.confine:
                context.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                argv = confine(argv, directory, [*self._agent.state_paths(env), context.folder])
            return argv

        try:
            async with self._setting_up:
                if args := self._agent.setup_args(env):  # if it fails, the launch will say why
                    await run_command(
                        command(args),
                        cwd=directory,
                        env=env,
                        timeout=_PROBE_SECONDS,
                        state_dir=self._state_dir,
                    )
            argv = command(launch.args)
            return await spawn(argv, cwd=directory, env=env, state_dir=self._state_dir)
        except BackendError as error:
            raise CallError(str(error), ErrorKind.UNAVAILABLE) from error
        except (OSError, ValueError) as error:
            problem = f"{self._agent.name} could not be started: {error}"
            raise CallError(problem, ErrorKind.FAILED) from error

    async def retract(
        self, context: LaunchContext, began: datetime, release: Callable[[str], Awaitable[None]]
    ) -> None:
        """Take a refused message out of a resumed session, for a CLI that would keep it."""
        if self._agent.retract and context.request.session_id:
            await release(context.request.session_id)
            await asyncio.to_thread(self._agent.retract, context, began)

    def conclude(
        self, result: BackendEventResult, session_id: str | None, raw_log: str
    ) -> BackendEventResult:
        """What both modes add: the session unless it was lost, the log, and how to log in."""
        if result.is_error:
            failed = error_result(result.response_text, result.error_kind)
            text = failed.response_text
            if failed.error_kind is ErrorKind.AUTH:
                text += f"\n{_sentence(self._agent.login_hint, 'Log in with')}"
            rejected = result.rejected or failed.rejected
            result = replace(
                result, response_text=text, error_kind=failed.error_kind, rejected=rejected
            )
        lost = result.error_kind is ErrorKind.SESSION_LOST
        kept = None if lost else result.session_id or session_id
        return replace(result, session_id=kept, raw_log=raw_log)

    def close(self) -> None:
        if self._temporary:
            self._temporary.cleanup()

    def _prune(self) -> None:
        for kind in ("totals", "files"):
            for path in (self._state_dir / kind / self._agent.name).glob("*"):
                with suppress(OSError):
                    if path.stat().st_mtime < time.time() - _KEEP_SECONDS:
                        shutil.rmtree(path) if path.is_dir() else path.unlink()

    async def _probe(self, args: Sequence[str]) -> Completed:
        path = self.locate()
        try:
            return await run_command(
                [path, *args], cwd=Path(os.sep), env=self._env, timeout=_PROBE_SECONDS
            )
        except OSError as error:
            raise BackendError(
                f"The {self._agent.name} backend cannot run {path}: {error.strerror}. "
                "Reinstall it, or correct BACKEND_CLI_PATH."
            ) from error


def _sentence(hint: str, lead: str) -> str:
    """A hint is a sentence already, or a bare command."""
    return f"{hint.rstrip('.')}." if hint[:1].isupper() else f"{lead}: {hint}"
