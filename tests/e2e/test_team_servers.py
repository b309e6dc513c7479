"""The team's MCP servers under a real daemon, with the direct backends."""

import json

import psutil
import pytest

from tests.e2e.harness import alive
from tests.mcp_servers import everything, everything_over_http, scripted, write_config

pytestmark = pytest.mark.slow

SECRET = "k3y-of-the-tracker-771"


@pytest.mark.parametrize("backend", ["anthropic", "openai"])
async def test_the_real_server_is_called_allowed_denied_and_audited(site, chat, model, backend):
    with everything_over_http() as remote:
        config = write_config(site.root, local=everything(A_LOGIN="${TRACKER}"), remote=remote)
        await site.use(backend, TRACKER=SECRET, MCP_CONFIG_FILE=str(config)).start(
            ALLOW_RULES="mcp__local__get-env", DENY_RULES="mcp__remote__get-env"
        )
        for server in ("local", "remote"):
            for label, words in (("Allow", f"Echo: {server}"), ("Deny", "Permission denied")):
                before = len(site.replies())
                await chat.say(f'TOOL: {server}__echo {{"message": "{server}"}}')
                card = await site.card()
                await chat.click(card, label)
                await site.until(lambda n=before: len(site.replies()) > n)
                await site.idle()
                assert words in site.replies()[-1].text
        await site.ask("TOOL: local__get-env {}", "DONE")
        await site.stop()
    assert '"A_LOGIN": "[secret]"' in model.requests[-1].tool_results[0]
    assert "remote__get-env" not in model.requests[-1].tools
    assert SECRET not in site.output + str([request.body for request in model.requests])
    rows = json.loads((await site.cli("audit", "--json")).out)
    assert [(row["tool"], row["result"]) for row in rows if row["tool"]] == [
        ("mcp__local__echo", "done"),
        ("mcp__local__echo", "denied"),
        ("mcp__remote__echo", "done"),
        ("mcp__remote__echo", "denied"),
        ("mcp__local__get-env", "done"),
    ]


async def test_one_that_is_down_is_named_and_one_that_a_kill_left_is_ended(site, chat):
    record = site.root / "record.jsonl"
    config = write_config(
        site.root, tracker=scripted("--record", str(record)), wiki={"command": "no-such-program"}
    )
    await site.use("openai", MCP_CONFIG_FILE=str(config), AGENT_ACCESS="full").start()
    await site.ask('TOOL: tracker__echo {"message": "hi"}', "Echo: hi")
    await site.ask("PING-1", "ECHO-1")
    assert len(site.posts("`wiki` is down")) == 1
    await site.until(lambda: site.events("degraded"))
    doctor = await site.cli("doctor")
    rows = [" ".join(line.split()) for line in doctor.out.splitlines()]
    assert any(row.startswith("Tool server tracker ok 9 tools") for row in rows), doctor.out
    assert any(row.startswith("Tool server wiki fail Its command no-such") for row in rows)
    assert "Degraded: tool_server wiki" in doctor.out

    await chat.say("TOOL: tracker__freeze {}")
    await site.until(lambda: '"name": "freeze"' in record.read_text())
    frozen = psutil.Process(json.loads(record.read_text().splitlines()[-1])["pid"])
    await site.kill()
    await site.start()
    await site.until(lambda: not alive(frozen))
