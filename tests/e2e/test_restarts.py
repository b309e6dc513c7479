"""Every message gets one answer, whatever happens to the daemon or the platform."""

import asyncio
import os
import socket

import aiohttp
import psutil
import pytest

from tests.e2e.harness import alive, on_both
from tests.programs import free_port
from tests.standins.model import Reply

pytestmark = pytest.mark.slow


@on_both
async def test_messages_written_while_away_are_answered_once(site, chat):
    chat.retry_delays = ()  # Slack's own redelivery must not be what saves them
    await chat.say("before the first start")
    await site.start(SESSION_SCOPE="thread")
    old = await chat.say("old thread")
    strangers = await chat.say("a thread between people", mention=False)
    await site.post("old thread")
    await site.ask("first dm", "first dm", channel=chat.dm, mention=False)
    await site.stop()
    await chat.say("away mention")
    await chat.say("away reply 1", thread=old.id, mention=False)
    await chat.say("away reply 2", thread=old.id, mention=False)
    await chat.say("away unknown thread", thread=strangers.id)
    await chat.say("away dm", channel=chat.dm, mention=False)
    await site.start()
    await chat.say("live reply 3", thread=old.id, mention=False)
    await site.until(lambda: len(site.posts("away")) == 5 and site.posts("reply 3"))
    await site.stop()
    await site.start()
    await site.until(lambda: site.events("caught up"))
    await site.idle()
    assert len(site.posts()) == 8 and not site.posts("before the first")
    assert [p.text.split("reply ")[1][0] for p in site.posts("reply ")] == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("chat", "backend", "how"),
    [("slack", "claude", "kill"), ("discord", "codex", "kill"), ("slack", "codex", "stop")],
    indirect=["chat"],
)
async def test_an_interrupted_turn_carries_on_in_its_session(site, chat, model, backend, how):
    await site.use(backend).start()
    await site.ask("PING-1", "ECHO-1")
    session = site.sql("SELECT session_id FROM sessions")
    await chat.say("HOLD: long")
    await chat.say("PING-waiting")
    await model.held("long")
    await site.until(lambda: site.sql("SELECT count(*) FROM turns") == [(3,)])
    agents = site.children()
    await getattr(site, how)()
    assert agents and (how == "kill" or not any(map(alive, agents)))
    model.release("long")
    await site.start()
    assert not any(map(alive, agents))
    await site.post("ECHO-waiting")
    assert [p.text.count("held long") for p in site.posts()] == [0, 1, 0]
    assert site.sql("SELECT session_id FROM sessions") == session
    resumed = model.requests[-2]
    assert "earlier attempt" in resumed.prompt and "PING-1" in resumed.user_texts[0]


async def test_a_command_in_flight_is_not_repeated_and_does_not_outlive_a_kill(site, chat, model):
    await site.use("claude", AGENT_ACCESS="full").start()
    await chat.say("RUN: setsid sleep 600 & echo $! > pid.tmp; mv pid.tmp pid; sleep 600")
    await site.until((site.workspace / "pid").exists)
    detached = psutil.Process(int((site.workspace / "pid").read_text()))
    await site.until(lambda: site.sql("SELECT 1 FROM tool_calls"))
    await site.kill()
    asked = len(model.requests)
    await site.start()
    assert "sleep 600" in (await site.card("Continue")).text
    assert not alive(detached) and len(model.requests) == asked


@on_both
async def test_a_kill_between_a_post_and_its_record_does_not_double_it(site, chat):
    async def kill(seen):
        chat.on_post = None
        await site.kill()

    chat.nonce_window = 0  # so that only history can tell
    await site.start()
    chat.on_post = kill
    await chat.say("exactly once")
    await site.exited()
    assert site.sql("SELECT count(*) FROM outbox WHERE message_id IS NULL") == [(1,)]
    await site.start()
    await site.idle()
    assert len(site.posts("exactly once")) == 1


@on_both
async def test_platform_faults_lose_and_repeat_nothing(site, chat, model):
    paragraphs = [f"part{n:02} " + "word " * 70 for n in range(30)]
    model.reply = lambda request: Reply(
        "\n\n".join(f"# {n}\n{p}" for n, p in enumerate(paragraphs))
    )
    await site.use("openai").start()
    chat.nonce_window = 0
    chat.faults += [None, "rate_limit", "commit_then_drop", "server_error", "commit_then_5xx"]
    for _ in range(3):
        await chat.say("write it")
    await site.until(lambda: len(site.posts("part29")) == 3)
    await site.idle()
    words = " ".join(post.text for post in site.posts()).split()
    assert [w for w in words if w.startswith("part")] == [f"part{n:02}" for n in range(30)] * 3
    assert not chat.faults


@on_both
async def test_a_revoked_token_is_a_clear_exit(site, chat):
    await site.start()
    await chat.revoke()
    assert await site.exited() == 1
    assert "_TOKEN" in site.output.splitlines()[-1]


@on_both
async def test_a_deaf_socket_turns_red_and_is_replaced(site, chat):
    port = free_port()
    chat.retry_delays = ()
    await site.start(HEALTH_PORT=str(port), SOCKET_TIMEOUT_SECONDS="2")
    async with aiohttp.ClientSession(f"http://127.0.0.1:{port}") as http:

        async def becomes(status):
            async with asyncio.timeout(60):
                while (await http.get("/readyz")).status != status:
                    await asyncio.sleep(0.002)

        await site.until(lambda: site.events("serving"))
        await becomes(200)
        chat.go_deaf()
        await chat.say("into the void")
        await becomes(503)
        assert (await http.get("/healthz")).status == 200
        await site.post("into the void")
        await becomes(200)
        metrics = await (await http.get("/metrics")).text()
    assert 'threadhand_turns_total{result="answered"} 1.0' in metrics


async def test_a_second_daemon_names_the_first(site):
    await site.start()
    second = await site.cli("serve")
    assert second.code == 1 and f"pid {site.process.pid}" in second.err
    await site.ask("still here", "still here")


async def test_systemd_hears_of_readiness_and_life(site):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        name = os.urandom(8).hex()
        systemd.bind(f"\0{name}")
        systemd.setblocking(False)
        await site.start(NOTIFY_SOCKET=f"@{name}", WATCHDOG_USEC="300000")
        heard = [await asyncio.get_running_loop().sock_recv(systemd, 99) for _ in range(3)]
    assert heard == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
