"""How long the model waits for a request in a large repository, on the real Claude Code."""

import random
from contextlib import AsyncExitStack
from functools import partial

from bench import report
from bench.rest import until_at_rest
from bench.stage import medians
from tests.programs import TOOLS

# The size and the shape of Django's repository.
FILES = 7_000
FOLDERS = 3_200
AVERAGE_BYTES = 6_000
SETUP_SECONDS = 10
UNDER_AUTO = {"SANDBOX": "bubblewrap", "AGENT_ACCESS": "auto"}


async def measure(stage):
    if not (TOOLS / "agents/installed.json").exists():
        yield report.Row("A large repository", "not installed: run `make tools`")
        return
    files = _source_tree(stage.size(FILES, 200), stage.size(FOLDERS, 50))
    setup = {"WORKTREE_SETUP_COMMAND": f"sleep {stage.size(SETUP_SECONDS, 1)}"}
    contenders = {
        "small": (stage.threadhand("claude"), {"README": "hello\n", "main.py": "pass\n"}),
        "large": (stage.threadhand("claude"), files),
        "auto": (stage.threadhand("claude", **UNDER_AUTO, **setup), files),
        "cold": (stage.threadhand("claude", MAX_SPARES="0"), files),
    }
    async with AsyncExitStack() as stack:
        bots = {}
        for name, (contender, its_files) in contenders.items():
            bots[name] = await stack.enter_async_context(contender)
            bots[name].make_repository(its_files)
            await bots[name].connect()
        took = await _time_turns(stage, bots)

    usual = ("a follow-up in 2 files", took["follow-up", "small"])
    place = f"in {len(files):,} files, to the model's request"
    yield report.times(f"Follow-up {place}", took["follow-up", "large"], *usual, at_most=2)
    yield report.times("The same under `auto`", took["follow-up", "auto"], *usual)
    yield report.times(f"New thread {place}", took["new thread", "large"], *usual, at_most=5)
    work = f"The same under `auto`, with a set-up command of {SETUP_SECONDS} s"
    yield report.times(work, took["new thread", "auto"], *usual, at_most=5)
    yield report.times("A new thread that finds no spare", took["new thread", "cold"], *usual)


async def _time_turns(stage, bots):
    with_spares = ("small", "large", "auto")
    threads = {name: await bot.open_thread() for name, bot in bots.items()}

    async def until_all_is_ready():
        for name in with_spares:
            await bots[name].until_spare_is_ready()
        await until_at_rest(bots.values())

    async def new_thread(name):
        await until_all_is_ready()
        return await _until_model_is_asked(bots[name])

    await until_all_is_ready()
    follow_ups = {
        ("follow-up", name): partial(_until_model_is_asked, bots[name], threads[name])
        for name in with_spares
    }
    took = await medians(follow_ups, stage.size(30, 3), warm_up=stage.size(3, 1))
    new_threads = {
        ("new thread", name): partial(new_thread, name) for name in ("large", "auto", "cold")
    }
    return took | await medians(new_threads, stage.size(7, 1))


async def _until_model_is_asked(bot, thread=""):
    """The seconds from a message to the model's first request that holds it."""
    question = await bot.question(thread)
    await bot.answers([question])
    return bot.model.first_asked_at[question.number] - question.asked_at


def _source_tree(files, folders):
    """By path. Each folder lies in an earlier one, so the tree is about eight levels deep."""
    chance = random.Random(0)
    paths = ["src"]
    for number in range(1, folders):
        paths.append(f"{chance.choice(paths)}/part{number}")
    return {
        f"{paths[number % folders]}/module{number}.py": chance.randbytes(AVERAGE_BYTES // 2).hex()
        for number in range(files)
    }
