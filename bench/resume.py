"""Slow turns that a kill interrupts, beside the same turns left alone."""

import asyncio

from bench import report

TURNS = 20


async def measure(stage):
    seconds = stage.size(8, 4)
    async with stage.threadhand(MAX_CONCURRENT_TURNS=str(TURNS)) as bot:
        await bot.connect()
        await bot.turn()
        bot.model.seconds = seconds
        whole, _ = await bot.burst(TURNS)

        bot.model.asked = 0
        questions = [await bot.question() for _ in range(TURNS)]
        await bot.until(lambda: bot.model.asked >= TURNS)
        await asyncio.sleep(seconds / 2)
        await bot.kill()
        if any(question.answered.done() for question in questions):
            raise RuntimeError("a turn ended before the kill")
        await bot.connect()
        resumed = await bot.answers(questions) - bot.chat.opened_at
        await bot.idle()
    work = f"{TURNS} turns of {seconds} s, killed halfway: reconnect to last answer"
    yield report.times(work, resumed, "uninterrupted", whole, at_most=1.5)
