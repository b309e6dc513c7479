"""A large database beside an empty one. With `echo`, no model's time hides the difference."""

from functools import partial

from bench import past, report
from bench.stage import medians
from bench.startup import typical_starts

TURNS_EACH = 100
BUDGETS = {"BUDGET_DAILY_USD": "1000000", "BUDGET_USER_DAILY_USD": "1000000"}


async def measure(stage):
    conversations, rounds = stage.size(10_000, 300), stage.size(100, 15)
    stored = conversations * TURNS_EACH

    def row(what, full, empty):
        return report.times(f"{stored:,} stored turns: {what}", full, "empty", empty, at_most=1.2)

    async with stage.threadhand("echo") as full, stage.threadhand("echo") as empty:
        bots = {"full": full, "empty": empty}
        threads = past.invent(full, conversations, TURNS_EACH)
        starts = await typical_starts(bots, stage.size(7, 1))
        yield row("start to connected", starts["full"].connected, starts["empty"].connected)
        yield row("start to first answer", starts["full"].answered, starts["empty"].answered)

        for bot in bots.values():
            await bot.connect()
        mentions = {name: bot.turn for name, bot in bots.items()}
        yield row("mention to answer", **await medians(mentions, rounds, warm_up=5))
        follow_ups = {
            "full": partial(full.turn, *threads[len(threads) // 2]),
            "empty": partial(empty.turn, await empty.open_thread()),
        }
        yield row("follow-up in an old thread", **await medians(follow_ups, rounds, warm_up=5))

        for bot in bots.values():
            await bot.close()
            await bot.connect(**BUDGETS)
        yield row("mention to answer, with budgets", **await medians(mentions, rounds, warm_up=5))

        [(kept,)] = full.sql("SELECT count(*) FROM turns WHERE message != ''")
        if kept <= stored:
            raise RuntimeError(f"the daemon did not add to the {stored} turns: {kept} are there")
