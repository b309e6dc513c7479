"""A daemon outlasts a lock on its database and a full disk."""

import resource
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import aiohttp
import pytest

from tests.e2e.harness import on_both
from tests.e2e.test_restarts import free_port

pytestmark = pytest.mark.slow

STALLED = "the database is stalled; waiting"


@contextmanager
def locked(site):
    with closing(sqlite3.connect(site.data / "threadhand.db", timeout=30)) as db:
        db.execute("BEGIN IMMEDIATE")
        yield


async def start_and_settle(site, **env):
    await site.start(**env)
    await site.ask("ready", "ready")
    await site.until(lambda: site.events("caught up"))


@on_both
async def test_a_lock_is_waited_out(site, chat):
    port = free_port()
    await start_and_settle(site, HEALTH_PORT=str(port))
    with locked(site):
        for number in range(3):
            await chat.say(f"held-{number}")
        await site.until(lambda: site.events(STALLED))
        async with aiohttp.ClientSession(f"http://127.0.0.1:{port}") as http:
            assert (await http.get("/healthz")).status == 200
            assert (await http.get("/readyz")).status == 503
            assert 'degraded{kind="database"' in await (await http.get("/metrics")).text()
        assert (await site.cli("status")).code == 0
        assert "is locked" in (await site.cli("doctor")).out
    await site.post("held-2")
    await site.idle()
    texts = [post.text for post in site.posts("held-")]
    assert [f"held-{number}" in text for number, text in enumerate(texts)] == [True] * 3
    assert len(site.events(STALLED)) == 1


async def test_a_stop_does_not_wait_for_the_lock(site, chat):
    await start_and_settle(site, SHUTDOWN_GRACE_SECONDS="3600")
    with locked(site):
        message = await chat.say("held")
        await site.until(lambda: site.events(STALLED))
        await site.stop()
    assert message.id not in chat.acked
    await site.start()
    await site.post("held")


async def test_what_cannot_be_stored_is_not_acknowledged_until_it_is(site, chat):
    await start_and_settle(site)
    await site.idle()
    unlimited = resource.RLIM_INFINITY
    full = (site.data / "threadhand.db-wal").stat().st_size
    resource.prlimit(site.process.pid, resource.RLIMIT_FSIZE, (full, unlimited))
    message = await chat.say("no room")
    await site.until(lambda: site.events(STALLED))
    assert message.id not in chat.acked
    resource.prlimit(site.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    await site.post("no room")


async def test_a_full_disk_under_the_data_and_the_log_is_waited_out(site, chat):
    site.data.mkdir()
    small_disk = ["bwrap", "--dev-bind", "/", "/", "--size", "4000000", "--tmpfs", str(site.data)]
    try:
        subprocess.run([*small_disk, "true"], check=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs bubblewrap")
    log_on_it = ["sh", "-c", 'exec "$@" 2>"$DATA_DIR/log"', "sh"]
    site.command = [*small_disk, "--die-with-parent", *log_on_it, *site.command]
    await site.launch(LOG_LEVEL="debug")
    await site.until(lambda: chat.connected)
    await site.ask("ready", "ready")

    [daemon] = site.children()
    disk = Path(f"/proc/{daemon.pid}/root{site.data}")
    with suppress(OSError):
        (disk / "filler").write_bytes(bytes(4_000_000))
    message = await chat.say("no room")
    # The warning may find no room either, so wait until Slack gives up and sends it again.
    await site.until(lambda: time.monotonic() > chat.sent[message.id] + chat.retry_delays[0])
    assert message.id not in chat.acked
    (disk / "filler").unlink()
    await site.post("no room")
    await site.ask("still here", "still here")
    assert len(site.posts("no room")) == 1


async def test_a_log_that_takes_nothing_fails_no_turn_and_no_stop(site, chat):
    site.command = ["sh", "-c", 'exec "$@" 2>/dev/full', "sh", *site.command]
    await site.launch()
    await site.until(lambda: chat.connected)
    await site.ask("hello", "hello")
    await site.stop()
