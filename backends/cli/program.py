"""Starts an agent's CLI for a call, inside the call's sandbox if it has one."""

from __future__ import annotations

import asyncio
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
from backends.cli.confined.logins import sharing_logins
from backends.cli.confined.moving_in import Move, is_inside, mark_as_inside
from backends.cli.confined.planning import plan_confinement
from backends.cli.door import DoorPass, no_proxy_for_door
from backends.cli.executable import MAX_QUOTED_CHARS, PROBE_SECONDS, Executable
from backends.cli.passed_checks import PassedChecks
from backends.cli.running_totals import RunningTotals
from backends.cli.spec import CliSpec, Launch, LaunchContext
from backends.errors import CallError
from backends.process.environment import agent_environment
from backends.process.spawn import Completed, Process, run_command, spawn
from backends.repository.setup import read_setup
from backends.sandbox import Command, Sandbox
from backends.types import (
    Access,
    BackendAdapterConfig,
    BackendError,
    Capabilities,
    ErrorKind,
    TurnRequest,
)

_KEEP_SECONDS = 180 * 24 * 60 * 60  # for totals, passed checks, and the files that we hand a CLI


class Program:
    def __init__(
        self, spec: CliSpec, config: BackendAdapterConfig, capabilities: Capabilities
    ) -> None:
        self._spec = spec
        self._config = config
        self._capabilities = capabilities
        self._env = inherited_environment(spec, config)
        self.executable = Executable(spec, config, self._env)
        # One lock for each sandbox, which lasts for as long as someone holds or awaits it.
        self._setting_up: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()
        self._cleanup = ExitStack()

    @cached_property
    def totals(self) -> RunningTotals:
        return RunningTotals(self._totals_folder)

    async def validate(self) -> None:
        await self.executable.check(PassedChecks(self._checks_folder))
        await asyncio.to_thread(self._prune_old_state)

    async def check_start_in_sandbox(self, context: LaunchContext) -> None:
        """Raise `BackendError` if the program can tell its version outside, but not inside."""
        inside = await self._run_briefly(context, {}, ["--version"])
        if inside.returncode and not (await self.executable.probe(["--version"])).returncode:
            said = inside.stderr.decode(errors="replace").strip()[-MAX_QUOTED_CHARS:]
            raise BackendError(
                f"{self._spec.name} does not start inside the sandbox: {said.rstrip('.')}. "
                "Add the files that it lacks to SANDBOX_READ."
            )

    async def context(self, request: TurnRequest, door: DoorPass | None = None) -> LaunchContext:
        """Gather what a launch depends on. Raises `CallError` for a call that must not start."""
        self._check_request(request)
        sandbox = request.sandbox if self._spec.confinement else None
        is_closed_in = bool(sandbox and sandbox.is_closed)
        may_run_code = is_closed_in and request.access in (Access.ASK, Access.FULL)
        request = replace(
            request,
            sandbox=sandbox,
            runs_repository_code=request.runs_repository_code and may_run_code,
            directory=request.directory.absolute(),
            model=request.model or self._config.model,
            effort=request.effort or self._config.effort,
        )
        setup = await read_setup(request, self._config)
        if sandbox:
            folder = sandbox.handed_files / self._spec.name
            context = LaunchContext(self._config, request, folder, self._env, setup, door=door)
            return await self._confined(context, sandbox)
        return LaunchContext(self._config, request, self._files_folder, self._env, setup, door=door)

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
                mark_as_inside(context.request.sandbox, session_id, context.request.directory)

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
    def _checks_folder(self) -> Path:
        """Apart from the files that we hand the CLI, which it may write even when confined."""
        return self._state_dir / "checks" / self._spec.name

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
            context = await asyncio.to_thread(plan_confinement, self._spec, outside, sandbox)
            session_id = context.request.session_id
            directory = context.request.directory
            if self._spec.move_in and session_id and not is_inside(sandbox, session_id, directory):
                move = Move(
                    session_id=session_id,
                    sandbox=sandbox,
                    run_outside=self.executable.probe,
                    run_inside=partial(self._run_briefly, context, {}),
                )
                await self._spec.move_in(context, move)
                mark_as_inside(sandbox, session_id, directory)
        return context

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
            timeout=PROBE_SECONDS,
            state_dir=self._state_dir,
        )

    async def _command(self, launch: Launch, context: LaunchContext) -> Command:
        """The program with the launch's arguments, inside the sandbox if there is one."""
        request = context.request
        argv = [self.executable.locate(), *launch.args]
        env = {**context.env, **launch.env}
        if self._capabilities.supplied_tools:  # a later call of this process may have tools
            env |= no_proxy_for_door(env)
        if request.sandbox and context.confinement:
            needs = context.confinement.needs
            return await asyncio.to_thread(
                request.sandbox.enclose, argv, request.directory, env, needs
            )
        if self._config.confine:
            context.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            writable = [*self._spec.state_paths(env), context.folder]
            argv = self._config.confine(argv, request.directory, writable)
        return Command(argv, env)

    def _prune_old_state(self) -> None:
        cutoff = time.time() - _KEEP_SECONDS
        folders = (self._totals_folder, self._checks_folder, self._files_folder)
        for path in (path for folder in folders for path in folder.glob("*")):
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
