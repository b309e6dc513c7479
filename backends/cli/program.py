"""An agent's CLI on this machine: finding it, checking it, and starting it."""

from __future__ import annotations

import asyncio
import os
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from weakref import WeakValueDictionary

from backends.access import refusal
from backends.cli.logins import exchange_logins, sharing_logins
from backends.cli.moving_in import Move, is_inside, mark_as_inside
from backends.cli.running_totals import RunningTotals
from backends.cli.spec import CliSpec, Launch, LaunchContext
from backends.errors import CallError
from backends.process.environment import agent_environment
from backends.process.spawn import Completed, Process, run_command, spawn
from backends.repository.setup import read_setup
from backends.sandbox import Command, Sandbox
from backends.types import (
    BackendAdapterConfig,
    BackendError,
    Capabilities,
    ErrorKind,
    Installation,
    TurnRequest,
)

_PATH_SETTING = "BACKEND_CLI_PATH for the main backend, or its `command` in CONFIG_FILE for another"
_PROBE_SECONDS = 90  # on its first start, a CLI may unpack itself
_KEEP_SECONDS = 180 * 24 * 60 * 60  # for running totals, and the files that we hand a CLI
_MAX_QUOTED_CHARS = 500


class Program:
    def __init__(
        self, spec: CliSpec, config: BackendAdapterConfig, capabilities: Capabilities
    ) -> None:
        self._spec = spec
        self._config = config
        self._capabilities = capabilities
        self._env = inherited_environment(spec, config)
        # One lock for each sandbox, which lasts for as long as someone holds or awaits it.
        self._setting_up: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()
        self._cleanup = ExitStack()

    @cached_property
    def totals(self) -> RunningTotals:
        return RunningTotals(self._totals_folder)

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

    async def validate(self) -> None:
        """Raise `BackendError` unless the program is there, and is the one that we expect."""
        path = self.locate()
        await asyncio.to_thread(self._prune_old_state)
        if self._spec.help_flags:
            await self._check_help(path)

    async def inspect(self) -> Installation:
        done = await self._probe(["--version"])
        version, _, _ = done.stdout.decode(errors="replace").strip().partition("\n")
        logged_in = await self._is_logged_in()
        return Installation(self.locate(), version, logged_in, self._spec.login_hint)

    async def check_start_in_sandbox(self, context: LaunchContext) -> None:
        """Raise `BackendError` if the program can tell its version outside, but not inside."""
        inside = await self._run_briefly(context, {}, ["--version"])
        if inside.returncode and not (await self._probe(["--version"])).returncode:
            said = inside.stderr.decode(errors="replace").strip()[-_MAX_QUOTED_CHARS:]
            raise BackendError(
                f"{self._spec.name} does not start inside the sandbox: {said.rstrip('.')}. "
                "Add the files that it lacks to SANDBOX_READ."
            )

    async def context(self, request: TurnRequest) -> LaunchContext:
        """Gather what a launch depends on. Raises `CallError` for a call that must not start."""
        self._check_request(request)
        request = replace(
            request,
            directory=request.directory.absolute(),
            model=request.model or self._config.model,
            effort=request.effort or self._config.effort,
        )
        setup = await read_setup(request, self._config)
        if request.sandbox and self._spec.confinement:
            folder = request.sandbox.handed_files / self._spec.name
            context = LaunchContext(self._config, request, folder, self._env, setup)
            return await self._confined(context, request.sandbox)
        request = replace(request, sandbox=None)
        return LaunchContext(self._config, request, self._files_folder, self._env, setup)

    @asynccontextmanager
    async def command_for(self, launch: Launch, context: LaunchContext) -> AsyncIterator[Command]:
        """The command of a launch, with all made ready for it. Run it inside this block."""
        async with AsyncExitStack() as while_running:
            sandbox = context.request.sandbox
            if sandbox and context.confinement and context.confinement.logins:
                logins = context.confinement.logins
                await while_running.enter_async_context(sharing_logins(sandbox, logins))
            await self._set_up(context, launch.env)
            yield await self._command(launch, context)

    @asynccontextmanager
    async def running(self, launch: Launch, context: LaunchContext) -> AsyncIterator[Process]:
        """Start the program, and end it with the block. Raises `CallError` if it cannot start."""
        async with AsyncExitStack() as while_running:
            with self._as_call_errors():
                command = await while_running.enter_async_context(self.command_for(launch, context))
                process = await spawn(
                    command.argv,
                    cwd=context.request.directory,
                    env=command.env,
                    state_dir=self._state_dir,
                )
            while_running.push_async_callback(process.end)
            yield process

    def note_session(self, context: LaunchContext, session_id: str | None) -> None:
        """Record that a call has used this session, so that nothing is moved in over it."""
        if context.request.sandbox and session_id:
            with suppress(OSError):  # a later move then finds nothing to bring
                mark_as_inside(context.request.sandbox, session_id)

    def close(self) -> None:
        self._cleanup.close()

    @cached_property
    def _state_dir(self) -> Path:
        """If none is configured, a temporary one is made when it is first needed."""
        if self._config.state_dir:
            return self._config.state_dir.absolute()
        return Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="threadhand-")))

    @property
    def _totals_folder(self) -> Path:
        return self._state_dir / "totals" / self._spec.name

    @property
    def _files_folder(self) -> Path:
        return self._state_dir / "files" / self._spec.name

    def _check_request(self, request: TurnRequest) -> None:
        if problem := refusal(self._spec.name, self._capabilities, request.access, self._config):
            raise CallError(problem, ErrorKind.FAILED)
        if not request.directory.is_dir():
            problem = f"The working directory {request.directory} does not exist. Create it again."
            raise CallError(problem, ErrorKind.FAILED)
        if request.session_id and request.session_id.startswith("-"):  # it would be an option
            raise CallError("The stored session id is damaged.", ErrorKind.SESSION_LOST)

    @contextmanager
    def _as_call_errors(self) -> Iterator[None]:
        try:
            yield
        except BackendError as error:
            raise CallError(str(error), ErrorKind.UNAVAILABLE) from error
        except (OSError, ValueError) as error:
            problem = f"{self._spec.name} could not be started: {error}"
            raise CallError(problem, ErrorKind.FAILED) from error

    async def _confined(self, outside: LaunchContext, sandbox: Sandbox) -> LaunchContext:
        """The context as it is inside the sandbox, with the login and the session there."""
        with self._as_call_errors():
            context = await asyncio.to_thread(self._plan_confinement, outside, sandbox)
            session_id = context.request.session_id
            if self._spec.move_in and session_id and not is_inside(sandbox, session_id):
                move = Move(
                    session_id=session_id,
                    sandbox=sandbox,
                    run_outside=self._probe,
                    run_inside=partial(self._run_briefly, context, {}),
                )
                await self._spec.move_in(context, move)
                mark_as_inside(sandbox, session_id)
        return context

    def _plan_confinement(self, outside: LaunchContext, sandbox: Sandbox) -> LaunchContext:
        """Blocks."""
        assert self._spec.confinement
        confinement = self._spec.confinement(outside, sandbox)
        exchange_logins(sandbox, confinement.logins, mends=True)
        env = confinement.variables(outside.env)
        if sandbox.is_closed:
            passed = [*self._config.pass_env, *self._spec.tool_variables(outside.env)]
            env = confinement.without_keys(env, passed)
        return replace(outside, env=env, confinement=confinement)

    async def _set_up(self, context: LaunchContext, more_env: Mapping[str, str]) -> None:
        """Run the CLI's first-time set-up, if it is due. If that fails, the launch will say why."""
        async with self._setting_up.setdefault(context.folder, asyncio.Lock()):
            if args := self._spec.setup_args(context):
                await self._run_briefly(context, more_env, args)

    async def _run_briefly(
        self, context: LaunchContext, more_env: Mapping[str, str], args: Sequence[str]
    ) -> Completed:
        command = await self._command(Launch(args, more_env), context)
        return await run_command(
            command.argv,
            cwd=context.request.directory,
            env=command.env,
            timeout=_PROBE_SECONDS,
            state_dir=self._state_dir,
        )

    async def _command(self, launch: Launch, context: LaunchContext) -> Command:
        """The program with the launch's arguments, inside the sandbox if there is one."""
        request = context.request
        env = {**context.env, **launch.env}
        if request.sandbox and context.confinement:
            argv = [self.locate(), *context.confinement.args, *launch.args]
            needs = context.confinement.needs
            return await asyncio.to_thread(
                request.sandbox.enclose, argv, request.directory, env, needs
            )
        argv = [self.locate(), *launch.args]
        if self._config.confine:
            context.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            writable = [*self._spec.state_paths(env), context.folder]
            argv = self._config.confine(argv, request.directory, writable)
        return Command(argv, env)

    async def _check_help(self, path: str) -> None:
        spec = self._spec
        done = await self._probe(spec.help_args)
        shown = (done.stdout + done.stderr).decode(errors="replace")
        missing = [flag for flag in spec.help_flags if flag not in shown]
        if not missing:
            return
        problem = "timed out" if done.timed_out else f"does not show {', '.join(missing)}"
        quote = f" It said: {shown.strip()[-_MAX_QUOTED_CHARS:]}" if done.returncode else ""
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
        done = await self._probe(self._spec.login_args)
        return done.returncode == 0

    async def _probe(self, args: Sequence[str]) -> Completed:
        path = self.locate()
        try:
            return await run_command(
                [path, *args], cwd=Path(os.sep), env=self._env, timeout=_PROBE_SECONDS
            )
        except OSError as error:
            raise BackendError(
                f"The {self._spec.name} backend cannot run {path}: {error.strerror}. "
                f"Reinstall it, or correct {_PATH_SETTING}."
            ) from error

    def _prune_old_state(self) -> None:
        cutoff = time.time() - _KEEP_SECONDS
        for path in (*self._totals_folder.glob("*"), *self._files_folder.glob("*")):
            with suppress(OSError):
                if path.stat().st_mtime >= cutoff:
                    continue
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()


def inherited_environment(spec: CliSpec, config: BackendAdapterConfig) -> dict[str, str]:
    """The CLI's own variables lead to its configuration, which may name further ones."""
    own = [*spec.own_env, *spec.key_variables]
    env = agent_environment(config, own)
    named_by_configuration = [*spec.config_variables(env), *spec.tool_variables(env)]
    return agent_environment(config, own + named_by_configuration)
