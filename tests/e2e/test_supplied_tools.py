"""`read_chat` and a team's server, from the daemon's agent and from a worker's."""

import asyncio
import json

import pytest

from tests.e2e.boundary.team import under_auto
from tests.e2e.harness import Site, on_both
from tests.mcp_servers import everything, write_config
from tests.standins.discord_permissions import READ_HISTORY, VIEW
from tests.temporal import TemporalServer

pytestmark = pytest.mark.slow


def use(tool, **arguments):
    return f"USE: {tool} {json.dumps(arguments)}"


def make_private(chat, channel):
    """Alice can still read it."""
    if hasattr(chat, "overwrite"):
        chat.overwrite(channel, chat.bob, deny=VIEW)
    else:
        chat.details[channel]["is_private"] = True
        chat.channel_members[channel] = [chat.alice, chat.bot]


@on_both
async def test_an_agent_reads_this_channel_and_a_private_one_only_in_a_dm(site, chat):
    await site.use("openai", AGENT_ACCESS="read-only").start()
    make_private(chat, chat.channel)
    root = await chat.say("the cart is broken", user=chat.bob, mention=False)
    await chat.say("since Tuesday", user=chat.bob, thread=root.id, mention=False)
    read_thread = use("read_chat", thread=chat.link_to_thread(root))

    reply = await site.ask(use("read_chat", since="1h"), "bob: the cart is broken")
    assert f"thread {root.id}" in reply.text
    await site.ask(read_thread, "bob: since Tuesday")
    await site.ask(read_thread, "cannot be read from here", channel=chat.other_channel)
    await site.ask(read_thread, "bob: since Tuesday", channel=chat.dm)

    if hasattr(chat, "overwrite"):  # on Discord, Bob could follow it live but not scroll back
        chat.overwrite(chat.other_channel, chat.bob, deny=READ_HISTORY)
        await site.ask(use("read_chat"), "history is closed", channel=chat.other_channel)


async def test_in_one_shot_mode_a_team_tool_gets_a_card_whatever_the_repository_declares(
    site, chat
):
    site.make_repository({".mcp.json": '{"mcpServers": {"everything": {"command": "true"}}}'})
    servers = write_config(site.root, everything=everything())
    await under_auto(site, "claude", BACKEND_MODE="oneshot", MCP_CONFIG_FILE=str(servers)).start()
    await chat.say(use("everything__echo", message="one"))
    await chat.click(await site.card(), "Allow for this conversation")
    await site.post("Echo: one")
    await site.ask(use("everything__echo", message="two"), "Echo: two")
    assert len(site.posts("May the agent")) == 1


async def test_a_team_tools_card_outlives_a_parked_run_and_a_kill(site, chat):
    servers = str(write_config(site.root, everything=everything()))
    site.use("openai", MAX_CONCURRENT_TURNS="1", SESSION_SCOPE="thread", MCP_CONFIG_FILE=servers)
    await site.start()
    for message in ("first", "second"):
        await chat.say(use("everything__echo", message=message))
    await site.until(lambda: site.events("turn parked"))
    await site.until(lambda: len(site.posts("May the agent")) == 2)
    await site.kill()
    await site.start()

    for card in site.posts("May the agent"):
        await chat.click(card, "Allow")
    await site.post("Echo: first")
    await site.post("Echo: second")
    await site.idle()
    assert len(site.posts()) == 4
    assert site.sql("SELECT count(*) FROM tool_calls WHERE verdict = 'allowed'") == [(2,)]


@pytest.fixture
async def worker(tmp_path, site, model):
    """The site becomes its hub, which has no file of servers."""
    async with TemporalServer(tmp_path / "temporal") as temporal:
        del site.env["WORKSPACE_DIR"]
        site.env |= {"TEMPORAL_ADDRESS": temporal.address, "AGENT_BACKEND": "openai"}
        worker = Site(tmp_path / "one", model=model).use(
            "openai",
            TEMPORAL_ADDRESS=temporal.address,
            WORKER_NAME="one",
            MCP_CONFIG_FILE=str(write_config(tmp_path, everything=everything())),
            ALLOW_RULES="mcp__everything__get-sum",
        )
        yield worker
        await site.close()
        await worker.close()
    assert "Traceback" not in (log := worker.log.read_text()), log


async def test_a_worker_calls_the_teams_server_and_has_the_hub_read_chat(site, worker, chat):
    await worker.launch("worker")
    await site.start()
    await site.ask(use("everything__get-sum", a=40, b=2), "is 42")
    for message, button, result in [
        ("no", "Deny", "Permission denied"),
        ("yes", "Allow", "Echo: yes"),
    ]:
        await chat.say(use("everything__echo", message=message))
        await chat.click(await site.card(), button, user=chat.bob)
        await site.post(result)
        await site.idle()

    # The hub is killed while it waits for Slack's history.
    await chat.say("the cart is broken", user=chat.bob, mention=False)
    reading, killed = asyncio.Event(), asyncio.Event()
    history = chat.conversations_history

    async def slow_history(arguments):
        if "latest" in arguments:  # catching up names no end
            reading.set()
            await killed.wait()
        return await history(arguments)

    chat.conversations_history = slow_history
    await chat.say(use("read_chat", since="1h"))
    await site.until(reading.is_set)
    await site.kill()
    killed.set()
    await site.start()
    await site.post("messages in this channel")
    assert "bob: the cart is broken" in site.model.requests[-1].tool_results[-1]
    await site.idle()
    assert not site.events("turn interrupted")

    query = "SELECT json_extract(call, '$.name'), verdict, decided_by FROM tool_calls ORDER BY at"
    assert site.sql(query) == [
        ("mcp__everything__get-sum", "allowed", "allow rule mcp__everything__get-sum"),
        ("mcp__everything__echo", "denied", f"bob ({chat.bob})"),
        ("mcp__everything__echo", "allowed", f"bob ({chat.bob})"),
        ("mcp__threadhand__read_chat", "allowed", "the gateway's own tool"),
    ]
    audit = (await site.cli("audit", COLUMNS="200")).out
    assert "Use echo from everything with message: no" in audit
    assert "Read this channel since 1h" in audit
