"""A start with many known threads, under Slack's rate limits."""

import asyncio

from bench import past, report

MISSED = 20
LIVE_EVERY = 2  # seconds


async def measure(stage):
    known, live = stage.size(2000, 200), []
    async with stage.threadhand("echo") as bot:
        threads = past.invent(bot, known, turns_each=3)
        bot.chat.limits = True
        missed = [await bot.question(*thread) for thread in threads[-MISSED:]]
        await bot.connect()
        # New mentions, and follow-ups in the threads that catch-up will reach last.
        for number, (thread, channel) in enumerate(threads[: stage.size(16, 4)]):
            live.append(await bot.question(thread if number % 2 else "", channel))
            await asyncio.sleep(LIVE_EVERY)
        await bot.answers(live)
        recovered = await bot.answers(missed) - bot.chat.opened_at
    work = f"Catch-up with {known:,} threads"
    slowest = max(question.answered.result() - question.asked_at for question in live)
    yield report.within(f"{work}: slowest live answer", slowest, 1)
    yield report.within(f"{work}: last of {MISSED} missed messages", recovered, 60)
