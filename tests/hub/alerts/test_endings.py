"""What follows from a turn's end is stored with that end."""

import asyncio

from tests.hub.harness.chat import GENERAL, RANDOM
from tests.hub.harness.runner import cost


async def test_a_crash_just_after_it_loses_nothing(hub, watch, alert, chat, runner):
    await watch({"ops_channel": RANDOM.channel, "budget_daily_usd": 1}, prompt="slow")
    for text in "ab":
        await alert(text)
        await runner.last.finish("It broke.", is_error=True)
    await alert("c")
    write = hub.database.write

    async def write_until_it_has_ended(*arguments, **named):
        if not hub.sql("SELECT 1 FROM turns WHERE state = 'running'"):
            await asyncio.Future()
        return await write(*arguments, **named)

    hub.database.write = write_until_it_has_ended
    await runner.last.finish("It broke.", is_error=True, charges=cost(1.0))
    await hub.crash_and_restart()
    assert "is paused" in "".join(chat.texts(GENERAL))
    paused, used_up = chat.texts(RANDOM)
    assert "is paused" in paused and "is used up" in used_up
