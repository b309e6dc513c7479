"""A new thread and a follow-up, against other gateways that drive the same Claude Code."""

from contextlib import AsyncExitStack
from functools import partial

from bench import report
from bench.rest import until_at_rest
from bench.stage import medians
from tests.programs import TOOLS

FILES = {"README.md": "# Shop\n", "cart.py": "total = 0\n"}
NEW_THREAD_TARGET = 3  # times as fast
FOLLOW_UP_TARGETS = {"takopi": 6, "chicane": 8}


async def measure(stage):
    peers = {}
    if stage.takopi_command:
        peers["takopi"] = stage.takopi
    if stage.chicane_command:
        peers["chicane"] = stage.chicane
    if not peers:
        yield report.Row("Against takopi and chicane", "not run: give `--takopi` or `--chicane`")
        return
    if not (TOOLS / "agents/node_modules/.bin/claude").exists():
        yield report.Row("Against takopi and chicane", "not installed: run `make tools`")
        return

    ours = partial(stage.threadhand, "claude", AGENT_ACCESS="full", WORKTREES="threads")
    async with AsyncExitStack() as stack:
        bots = {}
        for name, contender in {"ours": ours, **peers}.items():
            bots[name] = bot = await stack.enter_async_context(contender())
            bot.make_repository(FILES)
            await bot.connect()

        threads = {name: await bot.open_thread() for name, bot in bots.items()}
        new_threads = await _turns(stage, bots, threads=dict.fromkeys(bots, ""))
        follow_ups = await _turns(stage, bots, threads)

    work = "New thread to its answer, `claude`"
    for peer in peers:
        yield report.faster(work, new_threads["ours"], peer, new_threads[peer], NEW_THREAD_TARGET)
    work = "Follow-up to its answer, `claude`"
    for peer in peers:
        target = FOLLOW_UP_TARGETS[peer]
        yield report.faster(work, follow_ups["ours"], peer, follow_ups[peer], target)


async def _turns(stage, bots, threads):
    """Each bot's median for a turn in its thread. An empty name opens a new thread each time."""

    async def turn(name):
        await bots["ours"].until_spare_is_ready()
        await until_at_rest(bots.values())
        return await bots[name].turn(threads[name])

    turns = {name: partial(turn, name) for name in bots}
    return await medians(turns, stage.size(15, 3), warm_up=stage.size(3, 1))
