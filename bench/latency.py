"""From a mention to its answer, with a model that takes no time."""

from bench import report
from bench.stage import medians


async def measure(stage):
    async with stage.with_peers(ours=stage.threadhand()) as bots:
        for bot in bots.values():
            await bot.connect()
        turns = {name: bot.turn for name, bot in bots.items()}
        took = await medians(turns, stage.size(100, 15), warm_up=5)
    work = "Mention to answer, `openai`"
    yield report.times(work, took["ours"], "floor", took["floor"], at_most=4)
    if "nanobot" in took:
        yield report.faster(work, took["ours"], "nanobot", took["nanobot"], at_least=5)
