"""A follow-up turn through each real agent CLI: live, one-shot, and without the daemon."""

from functools import partial

from bench import direct, report
from bench.stage import Model, medians
from tests.backends import rigs
from tests.e2e.harness import Site
from tests.programs import TOOLS


async def measure(stage):
    for backend in direct.CLIENTS:
        rig, work = rigs.rig(backend), f"Follow-up turn, `{backend}`, live"
        if not (TOOLS / "agents/node_modules/.bin" / rig.program).exists():
            yield report.Row(work, "not installed: run `make tools`")
            continue
        took = await _warm(stage, backend)
        yield report.added(work, took["live"], "the CLI alone", took["direct"], at_most=0.025)
        if "oneshot" in rig.modes:
            yield report.faster(work, took["live"], "one-shot", await _oneshot(stage, backend))


async def _follow_up(bot):
    await bot.connect()
    return partial(bot.turn, await bot.open_thread())


async def _warm(stage, backend):
    async with stage.threadhand(backend) as bot, Model() as model:
        site = Site(stage.folder("direct"), model=model).use(backend)
        async with direct.client(backend, site) as client:
            await client.turn()
            turns = {"live": await _follow_up(bot), "direct": client.turn}
            return await medians(turns, stage.size(30, 5), warm_up=stage.size(4, 1))


async def _oneshot(stage, backend):
    # A one-shot process cannot ask for approval.
    async with stage.threadhand(backend, BACKEND_MODE="oneshot", AGENT_ACCESS="full") as bot:
        return (await medians({backend: await _follow_up(bot)}, stage.size(3, 1)))[backend]
