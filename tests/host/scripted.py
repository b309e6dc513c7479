"""An adapter that follows a script, and a short way to drive a runner."""

import asyncio
import os
import subprocess
import uuid

from backends.types import (
    Access,
    BackendEventResult,
    Capabilities,
    Decision,
    PermissionOption,
    SessionStarted,
    ToolKind,
    ToolState,
)
from gateway.model.runner import Outcome, RunSpec
from gateway.settings import Settings

ALLOW = Decision(PermissionOption.ALLOW, by="bob")
DENY = Decision(PermissionOption.DENY, by="bob")
CAPABLE = Capabilities(sessions=True, approvals=True, tools=True, files=True, images=True)


class Scripted:
    """Each call takes the next step: a text, a result, or an async function of the call.

    One that asks for a pull request's text takes none if there is a `title`, or no step is left.
    """

    def __init__(self, *steps, name="claude", capabilities=CAPABLE, title=""):
        self.title = title
        self.name, self.capabilities = name, capabilities
        self.steps, self.requests, self.closed = list(steps), [], False

    async def validate(self):
        pass

    async def execute(self, request, on_event, authorize):
        self.requests.append(request)
        session = request.session_id or f"{self.name}-{len(self.requests)}"
        await on_event(SessionStarted(session))
        if "TITLE:" in request.prompt and (self.title or not self.steps):
            return BackendEventResult(f"TITLE: {self.title or 'Work'}", session)
        step = self.steps.pop(0)
        result = await step(request, on_event, authorize) if callable(step) else step
        return BackendEventResult(result, session) if isinstance(result, str) else result

    async def close(self):
        self.closed = True


def shell(command, answer="done"):
    """A step that changes files behind the host's back, as an agent's shell does."""

    async def step(request, on_event, authorize):
        sh(request.directory, command)
        return answer

    return step


def then_hang(step=None):
    async def hanging(request, on_event, authorize):
        if step:
            await step(request, on_event, authorize)
        await on_event(ToolState(id="hang", name="Think", kind=ToolKind.THINK))
        await asyncio.Event().wait()

    return hanging


def is_hanging(progress):
    return any(record.call.id.endswith("hang") for record in progress.tools)


def bash(id, command):
    return ToolState(id=id, name="Bash", kind=ToolKind.EXECUTE, command=command)


def sh(directory, command):
    who = {"NAME": "alice", "EMAIL": "alice@example.com"}
    env = {f"GIT_{role}_{k}": v for role in ("AUTHOR", "COMMITTER") for k, v in who.items()}
    env |= {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull}
    done = subprocess.run(["sh", "-ec", command], cwd=directory, env=env, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode().strip()


def make_settings(folder, environ=None, **fields):
    (folder / "home").mkdir(exist_ok=True)
    environ = {"PATH": os.environ["PATH"], "HOME": str(folder / "home"), **(environ or {})}
    return Settings(**{"data_dir": folder / "data", "environ": environ, **fields})


def spec(text="go", **fields):
    ids = {"run_id": uuid.uuid4().hex, "turn_id": uuid.uuid4().hex, "conversation": "c1"}
    usual = {"backend": "claude", "author": "alice", "access": Access.FULL}
    return RunSpec(text=text, **{**ids, **usual, **fields})


async def until(runner, turn, condition):
    """The first snapshot that meets the condition."""
    updates = runner.watch(turn.run_id)
    try:
        async for update in updates:
            assert not isinstance(update, Outcome), update
            if condition(update):
                return update
    finally:
        await updates.aclose()


async def finish(runner, turn, decision=None):
    """Start the turn and follow it to its outcome, answering every request alike."""
    await runner.start(turn)
    return await outcome_of(runner, turn, decision)


async def outcome_of(runner, turn, decision=None):
    async for update in runner.watch(turn.run_id):
        if isinstance(update, Outcome):
            return update
        for request in update.requests if decision else ():
            await runner.answer(turn.run_id, request.id, decision)
    raise AssertionError("the run ended without an outcome")


async def cut_short(host, command, turn):
    """The turn runs the command, and its host is shut down before it ends."""
    runner = await host(Scripted(then_hang(shell(command))))
    await runner.start(turn)
    await until(runner, turn, is_hanging)
    await runner.close()
