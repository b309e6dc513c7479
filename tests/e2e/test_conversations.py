"""The main job: a mention, an answer, and a session that goes on."""

import pytest

from tests.e2e.harness import on_both
from tests.standins.discord import FakeDiscord

pytestmark = pytest.mark.slow


@on_both
async def test_claude_remembers_across_a_restart(site, chat):
    await site.use("claude", BACKEND_MODE="oneshot", AGENT_ACCESS="read-only").start()
    answer = await site.ask("PING-1", "ECHO-1")
    assert answer.pinged == [chat.alice]
    assert "claude · " in answer.text and "· 110 tokens · $" in answer.text
    await site.stop()
    await site.start(BACKEND_MODE="live", AGENT_ACCESS="ask")
    await site.ask("RECALL", 'SEEN: ["PING-1"]')
    assert site.model.requests[-1].prompt.strip() == "alice: RECALL"  # by session, not by recap


async def test_both_platforms_run_in_one_process(site, chat):
    async with FakeDiscord() as discord:
        await site.start(**discord.env)
        await site.until(lambda: discord.connected)
        await discord.say("from discord")
        await site.ask("from slack", "from slack")
        await site.until(lambda: any("from discord" in post.text for post in discord.posts()))
        await site.stop()


@on_both
async def test_channel_scope_shares_a_session_and_answers_where_asked(site, chat):
    await site.use("openai").start()
    first = await chat.say("PING-1")
    await site.post("ECHO-1")
    root = await chat.say("a topic", mention=False)
    answer = await site.ask("RECALL", "SEEN", thread=root.id)
    assert answer.thread == root.id and "PING-1" in answer.text
    assert "PING-1" not in (await site.ask("RECALL", "SEEN", channel=chat.other_channel)).text
    assert "PING-1" not in (await site.ask("RECALL", "SEEN", channel=chat.dm, mention=False)).text
    await site.until(lambda: chat.look(first).reactions)
    await site.ask("!new", "Forgotten")
    assert "PING-1" not in (await site.ask("RECALL", "SEEN")).text


@on_both
async def test_side_talk_and_bots_start_no_turn(site, chat):
    await site.start(SESSION_SCOPE="thread")
    root = await chat.say("start")
    await site.post("start")
    await chat.say("just chatting", mention=False)
    await chat.say(f"<@{chat.bob}> have a look", thread=root.id, mention=False)
    await chat.say("I am a bot", user=chat.other_bot, thread=root.id)
    await chat.say("me too", user=chat.other_bot)
    await site.ask("go on", "go on", thread=root.id, mention=False)
    assert site.sql("SELECT count(*) FROM turns") == [(2,)]


async def test_one_post_runs_once_however_slack_repeats_it(site, chat):
    chat.duplicates, chat.lookup_delay = True, 2
    await site.start()
    message = await chat.say("just once")
    await site.until(lambda: message.id in chat.acked)
    assert not site.posts()  # acknowledged before the look-up returned
    await site.post("just once")
    await site.until(lambda: not chat.unacked)
    await site.idle()
    assert len(site.posts()) == 1


@on_both
async def test_commands_forgive_typing_and_never_reach_the_agent(site, chat, model):
    await site.use("openai").start()
    assert "!handoff" in (await site.ask("  !HELP ", "!stop")).text
    await site.ask("!stauts", "Did you mean `!status`?")
    await site.ask("! Access “Read-Only”", "Access is `read-only` from the next turn.")
    await site.ask("!access full", "The operator allows at most `ask` here")
    await site.ask("!model ‘big-1’", "The model is `big-1` from the next turn.")
    await site.ask("!backend codex", "`codex` is not allowed here.")
    narrowed = "Only files matching `src/api/**`, `docs/*.{md,txt}` may change"
    await site.ask("!scope “src/api/**”, docs/*.{md,txt}", narrowed)
    await site.ask("!diff", "This needs git")
    await site.ask("!stop", "Nothing is running", mention=False)
    assert not model.requests
    await site.ask("!scope all", "Any file may change")
    await site.ask("!!! PING-1", "ECHO-1")
    assert model.requests[-1].model == "big-1" and "write" not in model.requests[-1].tools


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"ALLOWED_USERS": "", "QUERY_TIMEOUT_MS": "abc"}, ["ALLOWED_USERS", "QUERY_TIMEOUT_MS"]),
        ({"AGENT_BACKEND": "claude", "PATH": "/usr/bin/none"}, ["claude", "/usr/bin/none"]),
        ({"AGENT_BACKEND": "claude", "BACKEND_CLI_PATH": "/bin/ls"}, ["claude", "/bin/ls"]),
        ({"SLACK_BOT_TOKEN": "xoxb-wrong-secret"}, ["SLACK_BOT_TOKEN"]),
        ({"SLACK_APP_TOKEN": "xapp-wrong-secret"}, ["SLACK_APP_TOKEN"]),
    ],
)
async def test_a_bad_start_exits_with_the_cause(site, settings, named):
    result = await site.cli("serve", **settings)
    assert result.code == 1
    assert all(name in result.err for name in named), result.err
    assert "Traceback" not in result.err and "wrong-secret" not in result.err


async def test_a_capability_gap_stops_the_start(site):
    result = await site.use("claude", BACKEND_MODE="oneshot").cli("serve")
    assert result.code == 1 and "BACKEND_MODE" in result.err
