"""What the closed sandbox adds to the start of a process, and to a warm turn."""

import asyncio
import os
import time
from functools import partial

from backends.process.spawn import run_command
from bench import report
from bench.stage import medians
from tests.programs import TOOLS
from tests.sandboxes import open_rooms

WARM_BACKENDS = ("openai", "claude", "codex")


async def measure(stage):
    took = await _starts(stage)
    work = "Start of a process in a closed sandbox"
    yield report.added(work, took["inside"], "outside", took["outside"], at_most=0.1)

    if not (TOOLS / "agents/installed.json").exists():
        yield report.Row("Warm turn under `auto`", "not installed: run `make tools`")
        return
    for backend in WARM_BACKENDS:
        work = f"Warm turn under `auto`, `{backend}`"
        took = await _warm_turns(stage, backend, in_repository=False)
        yield report.added(work, took["inside"], "no sandbox", took["outside"], at_most=0.005)

    took = await _warm_turns(stage, "claude", in_repository=True)
    work = "Warm turn under `auto`, `claude`, in a repository"
    yield report.added(work, took["inside"], "no sandbox", took["outside"], at_most=0.005)


async def _starts(stage):
    """From the wish to run `true` to its end: the mount plan, bubblewrap and the bridge."""
    root = stage.folder("starts")
    directory = root / "work"
    directory.mkdir()
    env = {"PATH": os.environ["PATH"], "HOME": str(root / "home")}

    async def start(sandbox):
        began = time.perf_counter()
        argv, variables = ["true"], env
        if sandbox:
            command = await asyncio.to_thread(sandbox.enclose_tool, argv, directory, env)
            argv, variables = command.argv, command.env
        done = await run_command(argv, cwd=directory, env=variables, timeout=30)
        assert done.returncode == 0, done.stderr
        return time.perf_counter() - began

    async with open_rooms(root, env) as rooms:
        starts = {"inside": partial(start, await rooms.get()), "outside": partial(start, None)}
        return await medians(starts, stage.size(50, 5), warm_up=2)


async def _warm_turns(stage, backend, *, in_repository):
    async with (
        stage.threadhand(backend, SANDBOX="bubblewrap", AGENT_ACCESS="auto") as inside,
        stage.threadhand(backend) as outside,
    ):
        turns = {}
        for name, bot in {"inside": inside, "outside": outside}.items():
            if in_repository:
                bot.make_repository({"README": "hello\n"})
            await bot.connect()
            turns[name] = partial(bot.turn, await bot.open_thread())
        return await medians(turns, stage.size(60, 5), warm_up=stage.size(4, 1))
