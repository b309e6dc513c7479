"""Drives one backend against the stand-in model, as the host would."""

import asyncio
import base64
import json
import os
import uuid
from contextlib import suppress

import psutil
import pytest

from backends import create_backend
from backends.types import Access, Decision, PermissionOption, SessionStarted, TurnRequest
from tests.backends import rigs

ALLOW = Decision(PermissionOption.ALLOW)
DENY = Decision(PermissionOption.DENY, "Not today.")
EVERY = [(name, mode) for name in rigs.names() for mode in rigs.rig(name).modes]
LIVE = [case for case in EVERY if case[1] == "live"]
PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)


def on(cases):
    """Runs a test on each (backend, mode). A case that needs a real CLI is slow."""
    parameters = []
    for name, mode in cases:
        marks = [pytest.mark.slow] if rigs.rig(name).program else []
        parameters.append(pytest.param((name, mode), id=f"{name}-{mode}", marks=marks))
    return pytest.mark.parametrize("agent", parameters, indirect=True)


class Harness:
    def __init__(self, name, mode, root, model, home=None, scripted=False):
        self._scripted = scripted
        self.name, self.mode, self.model = name, mode, model
        self.rig = rigs.rig(name)
        self.home, self.directory = home or root / "home", root / "work"
        self.directory.mkdir(exist_ok=True)
        self.events, self.asked = [], []
        self._adapters = []
        self.adapter = self.create()

    def create(self, env=None, **options):
        """Another adapter on the same home, as after a restart. Later turns use it."""
        options = {"mode": self.mode} | options
        config = rigs.config(self.name, self.home, self.model.url, self._scripted, **options)
        config.env.update(env or {})
        self.adapter = create_backend(self.rig.backend or self.name, config)
        self._adapters.append(self.adapter)
        return self.adapter

    async def close(self):
        for adapter in self._adapters:
            await adapter.close()

    async def turn(self, text, session_id=None, *, decide=ALLOW, access=Access.FULL, **fields):
        """`decide` is a decision, or an async function that gives one."""

        async def on_event(event):
            self.events.append(event)

        async def authorize(subject):
            self.asked.append(subject)
            return await decide(subject) if callable(decide) else decide

        fields = {"prompt": f"alice: {text}", "directory": self.directory} | fields
        request = TurnRequest(session_id=session_id, access=access, **fields)
        return await self.adapter.execute(request, on_event, authorize)

    async def answer(self, *args, **fields):
        result = await self.turn(*args, **fields)
        assert not result.is_error, f"{result.response_text}\n{result.raw_log[-3000:]}"
        return result

    def start(self, *args, **fields):
        return asyncio.create_task(self.turn(*args, **fields))

    def seen(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def session_id(self):
        return self.seen(SessionStarted)[-1].session_id


class Sleeper:
    """A `sleep` command that can be told from any other."""

    def __init__(self):
        self._argument = f"280.{uuid.uuid4().int % 10**9}"
        self.command = f"sleep {self._argument}"
        self.detached = f"(setsid {self.command} >/dev/null 2>&1 &)"

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.cmdline() == ["sleep", self._argument]:
                    found.append(process)
        return found

    async def started(self, count=1, during=None):
        await until(lambda: len(self.processes()) >= count, during)


def plant(folder, files):
    """Write each file: text as it is, and anything else as JSON."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))


async def until(condition, during=None):
    """Fails at once if the task `during` ends first."""
    async with asyncio.timeout(200):
        while not condition():
            assert not (during and during.done()), during.result()
            await asyncio.sleep(0.03)


async def stop(task):
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled(), task.result()


def children():
    return psutil.Process(os.getpid()).children(recursive=True)
