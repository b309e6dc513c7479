"""Many threads at once."""

import asyncio
from functools import partial

from bench import report
from bench.stage import medians


async def measure(stage):
    threads, acks = stage.size(200, 40), []
    work = f"{threads} threads at once, 32 slots"

    async def burst(bot):
        await asyncio.sleep(0.5)  # the one before is still hearing of its own posts
        seconds, questions = await bot.burst(threads)
        if bot is bots["ours"]:
            await bot.until(lambda: all(each.id in bot.chat.acked for each in questions))
            acks.extend(bot.chat.acked[each.id] - each.asked_at for each in questions)
        return seconds

    async with stage.with_peers(ours=stage.threadhand(MAX_CONCURRENT_TURNS="32")) as bots:
        for bot in bots.values():
            await bot.connect()
            await bot.turn()
        bursts = {name: partial(burst, bots[name]) for name in ("ours", "floor")}
        took = await medians(bursts, stage.size(5, 1))
        yield report.times(f"{work}: last answer", took["ours"], "floor", took["floor"], at_most=8)
        if "nanobot" in bots:  # once, since it takes long
            theirs = await burst(bots["nanobot"])
            yield report.faster(f"{work}: last answer", took["ours"], "nanobot", theirs)
    yield report.within(f"{work}: slowest acknowledgement", max(acks), 1)
