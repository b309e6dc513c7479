"""A card outlives its agent, when that is ended to make room for others."""

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("backend", ["claude", "codex", "gemini", "openai"])
async def test_a_parked_turn_runs_its_command_once_when_its_card_is_allowed(site, chat, backend):
    await site.use(backend, MAX_CONCURRENT_TURNS="1", SESSION_SCOPE="thread").start()
    for name in ("first", "second"):
        await chat.say(f"RUN: echo x >> {name}")
    await site.until(lambda: site.events("turn parked"))
    await site.until(lambda: len(site.posts("May the agent")) == 2)
    assert not (site.workspace / "first").exists()

    for card in site.posts("May the agent"):
        await chat.click(card, "Allow")
    await site.until(lambda: len(site.posts("DONE")) == 2)
    await site.idle()
    assert [(site.workspace / name).read_text() for name in ("first", "second")] == ["x\n"] * 2
    assert len(site.posts()) == 4
    assert len(site.events("turn started")) == 3
