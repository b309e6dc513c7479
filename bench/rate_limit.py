"""Many answers at once in one channel, under Slack's rate limits."""

from itertools import pairwise

from bench import report

POST_BURST = 3  # Slack gives no number, and a short burst is the harder case


async def measure(stage):
    count = stage.size(100, 15)
    # With one slot the answers are ready in the order of their questions.
    async with stage.threadhand("echo", MAX_CONCURRENT_TURNS="1") as bot:
        await bot.connect()
        await bot.turn()
        bot.chat.limits, bot.chat.post_burst = True, POST_BURST
        seconds, questions = await bot.burst(count)
        throttled = bot.chat.throttled
    times = [question.answered.result() for question in questions]
    out_of_turn = sum(later < earlier for earlier, later in pairwise(times))

    work = f"{count} answers under Slack's limits"
    yield _at_most(f"{work}: responses of 429", throttled, count)
    yield _at_most(f"{work}: out of turn", out_of_turn, 0)
    yield report.times(f"{work}: last answer", seconds, "a post a second", count - POST_BURST)


def _at_most(work, figure, limit):
    return report.Row(work, str(figure), target=f"at most {limit}", met=figure <= limit)
