"""What OPS_CHANNEL hears of pull requests."""

import pytest

from tests.hub.harness.chat import RANDOM


@pytest.mark.slow
async def test_paused_fixes_are_reported_once(hub, chat, runner, pull, publish, poll):
    await hub.start(pr_follow="fix", repair_rounds=9, ops_channel=RANDOM.channel)
    await publish()
    for _ in range(3):
        pull.review("Again.")
        await poll()
        await runner.last.finish("It broke.", is_error=True)
    for _ in range(2):
        pull.review("Again.")
        await poll()
    (told,) = chat.texts(RANDOM)
    assert "are paused" in told
