"""How long outsized work of an agent keeps the host's event loop from running.

This one calls a host directly. Each row is the longest gap between two ticks of 1 ms.
"""

import asyncio
import random
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from backends import create_backend
from bench import report
from gateway.model.runner import Constraints
from gateway.runners.local import LocalRunner
from tests.host.scripted import Scripted, bash, finish, make_settings, sh, spec

TARGET_SECONDS = 0.25
TICK_SECONDS = 0.001
UNRULY = Path(__file__).parents[1] / "tests/backends/unruly.py"  # runs its prompt as Python
DENY_RULES = "Read(*.pem), Bash(git push)"


async def longest_gap(work):
    gaps = []

    async def tick():
        while True:
            before = time.perf_counter()
            await asyncio.sleep(TICK_SECONDS)
            gaps.append(time.perf_counter() - before)

    ticking = asyncio.create_task(tick())
    await asyncio.sleep(0)
    await work
    await asyncio.sleep(2 * TICK_SECONDS)
    ticking.cancel()
    return max(gaps)


async def lag_of(folder, adapter, *turns, **settings):
    settings = make_settings(folder, agent_access="full", agent_backend=adapter.name, **settings)
    adapter.validate = Scripted().validate
    runner = LocalRunner(
        settings, default_workspace=folder / "work", backends={adapter.name: adapter}
    )
    await runner.open()
    try:
        return await longest_gap(asyncio.gather(*(finish(runner, turn) for turn in turns)))
    finally:
        await runner.close()


def plant(folder, count, name="{folder}/file{number}.py"):
    for number in range(count):
        path = folder / name.format(folder=f"module{number // 30}", number=number)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("value = 1\n")


def cli(folder, name, program, mode):
    settings = make_settings(
        folder, agent_backend=name, backend_cli_path=program, backend_mode=mode
    )
    return create_backend(name, settings.backend_config(name))


async def command(line, folder, runs=1):
    async def run_it(request, on_event, authorize):
        await on_event(bash("1", line))
        await authorize(bash("1", line))
        return "done"

    plant(folder / "work/src", 900)
    turns = [spec(conversation=f"c{number}") for number in range(runs)]
    return await lag_of(folder, Scripted(*[run_it] * runs), *turns, deny_rules=DENY_RULES)


async def claude(code, folder, mode="live"):
    program = folder / "unruly"
    program.write_text(f"#!{sys.executable}\n{UNRULY.read_text()}")
    program.chmod(0o755)
    adapter = cli(folder, "claude", str(program), mode)
    script = folder / "script.py"
    script.write_text(code)
    execute = adapter.execute

    def with_the_script(request, on_event, authorize):
        return execute(
            replace(request, prompt=f"exec(open('{script}').read())"), on_event, authorize
        )

    adapter.execute = with_the_script
    return await lag_of(folder, adapter, spec())


def shuffled_edit(lines):
    """Few distinct lines, each too rare to be set aside as junk, are what makes a diff slow."""
    old, new = (
        "\n".join(str(random.Random(seed + n).randrange(120)) for n in range(lines))
        for seed in (0, lines)
    )
    arguments = {"file_path": "a", "old_string": old, "new_string": new}
    block = {"type": "tool_use", "id": "1", "name": "Edit", "input": arguments}
    return f"send(type='assistant', message=dict(content=[{block}])); say('done')"


async def codex_mention(folder):
    plant(folder / "home/.codex/plugins/cache", 10_000, "{folder}/{number}/SKILL.md")
    adapter = cli(folder, "codex", "/bin/true", "oneshot")
    return await lag_of(folder, adapter, spec("echo $HOME", backend="codex"))


async def many_changes(folder):
    async def unpack(request, on_event, authorize):
        (folder / "vendor").rename(request.directory / "vendor")
        return "done"

    plant(folder / "vendor", 20_000)
    sh(folder / "work", "git init -q; git commit -q --allow-empty -m first")
    turn = spec(constraints=Constraints(forbidden_globs=("src/db/**", "*.lock")))
    return await lag_of(folder, Scripted(unpack), turn)


LONG_COMMAND = " && ".join(f"echo word{number} > out{number}" for number in range(3_800))
RECORD = "send(type='user', message=dict(content='x' * 200))"
CASES = {
    "`wc -l src/*/*.py` over 900 files": partial(command, "wc -l src/*/*.py"),
    "the same in 8 runs at once": partial(command, "wc -l src/*/*.py", runs=8),
    "a command of 100 KB": partial(command, LONG_COMMAND),
    "an edit that shuffles 20,000 lines": partial(claude, shuffled_edit(20_000)),
    "a tool's result of 20 MB": partial(
        claude, "send(type='user', message=dict(content='x' * 20_000_000)); say('done')"
    ),
    "50,000 records from a one-shot CLI": partial(
        claude, f"for _ in range(50_000): {RECORD}\nsay('done')", mode="oneshot"
    ),
    "`$HOME` in a message to Codex, with 10,000 skills": codex_mention,
    "20,000 new files under a file contract": many_changes,
}


async def measure(stage):
    for number, (work, case) in enumerate(CASES.items()):
        folder = stage.root.resolve() / str(number)
        (folder / "work").mkdir(parents=True)
        yield report.within(f"Event loop held up: {work}", await case(folder), TARGET_SECONDS)
