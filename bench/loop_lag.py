"""How long outsized work of an agent keeps the host's event loop from running.

Run `.venv/bin/python -m bench.loop_lag`. Each row is the longest gap between two ticks of 1 ms.
"""

import asyncio
import random
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

from backends import create_backend
from backends.types import ToolStatus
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


def tool_use(name, arguments):
    block = f"dict(type='tool_use', id='1', name='{name}', input={arguments})"
    return f"send(type='assistant', message=dict(content=[{block}])); say('done')"


def shuffled_edit(lines):
    """Few distinct lines, each too rare to be set aside as junk, are what makes a diff slow."""
    old, new = (
        "\n".join(str(random.Random(seed + n).randrange(120)) for n in range(lines))
        for seed in (0, lines)
    )
    return tool_use("Edit", repr({"file_path": "a", "old_string": old, "new_string": new}))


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
    "The same in 8 runs at once": partial(command, "wc -l src/*/*.py", runs=8),
    "A command of 100 KB": partial(command, LONG_COMMAND),
    "An edit that shuffles 3,000 lines": partial(claude, shuffled_edit(3_000)),
    "An edit that shuffles 20,000 lines": partial(claude, shuffled_edit(20_000)),
    "A write of 5 MB": partial(
        claude, tool_use("Write", "dict(file_path='a', content='a line of text\\n' * 333_000)")
    ),
    "A tool's result of 20 MB": partial(
        claude, "send(type='user', message=dict(content='x' * 20_000_000)); say('done')"
    ),
    "200,000 records from a one-shot CLI": partial(
        claude, f"for _ in range(200_000): {RECORD}\nsay('done')", mode="oneshot"
    ),
    "An answer of 1 MB": partial(claude, "say('A sentence of the answer. ' * 40_000)"),
    "`$HOME` in a message to Codex, with 10,000 skills": codex_mention,
    "20,000 new files under a file contract": many_changes,
}


async def ordinary_tool_call(folder, line):
    """The median time from its announcement to its permission."""
    took = []

    async def run_many(request, on_event, authorize):
        for number in range(300):
            began = time.perf_counter()
            await on_event(bash(str(number), line))
            await authorize(bash(str(number), line))
            took.append(time.perf_counter() - began)
            await on_event(replace(bash(str(number), line), status=ToolStatus.DONE))
        return "done"

    await lag_of(folder, Scripted(run_many), spec())
    return median(took)


def in_new_folder(measure):
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        (folder / "work").mkdir()
        return asyncio.run(measure(folder))


def main():
    rows = [
        report.within(work, in_new_folder(case), TARGET_SECONDS) for work, case in CASES.items()
    ]
    for line in ("cat README.md", "pytest -q"):
        seconds = in_new_folder(partial(ordinary_tool_call, line=line))
        rows.append(report.Row(f"Time to allow `{line}`", report.duration(seconds)))
    print(report.table(rows))


if __name__ == "__main__":
    main()
