"""A usage limit, from the model's server to the buttons and back."""

import pytest

pytestmark = pytest.mark.slow

WAIT, SWITCH = "Wait for the reset", "Continue on anthropic"


@pytest.mark.parametrize("chat", ["discord"], indirect=True)  # it is the stricter about buttons
async def test_a_turn_waits_through_a_crash_and_goes_on_elsewhere(site, chat, model):
    await site.use("openai", "anthropic", ALLOWED_BACKENDS="openai,anthropic").start()
    model.fail("chat", 429, retry_after=7800)
    reply = await site.ask("PING-1", "The limit resets in 2 h 10 min")
    assert reply.buttons == [WAIT, SWITCH]
    await chat.click(reply, WAIT)
    await site.until(lambda: site.sql("SELECT 1 FROM turns WHERE not_before > 0"))
    await site.kill()
    await site.start()
    await chat.click(reply, SWITCH)
    await site.post("ECHO-1")
    await site.idle()
    assert len(site.posts("ECHO-1")) == 1
