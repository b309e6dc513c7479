"""A real CLI calls a real MCP server through the daemon."""

import json

import pytest

from tests.mcp_servers import everything, write_config

pytestmark = pytest.mark.slow


async def test_a_call_is_carded_and_audited_once_before_and_after_a_restart(site, chat):
    config = write_config(site.root, everything=everything())
    await site.use("claude", MCP_CONFIG_FILE=str(config)).start()
    await chat.say('USE: everything__echo {"message": "Grüße"}')
    card = await site.card()
    assert "Grüße" in card.text
    await chat.click(card, "Allow")
    reply = await site.post("Echo: Grüße")
    await site.idle()
    await site.stop()

    await site.start()
    await chat.say('USE: everything__echo {"message": "unwanted"}', thread=reply.thread)
    await chat.click(await site.card(), "Deny")
    await site.post("Permission denied")
    await site.idle()
    assert "Grüße" in site.model.requests[-1].user_texts[0]
    rows = json.loads((await site.cli("audit", "--json")).out)
    calls = [(row["tool"], row["result"]) for row in rows if row["tool"]]
    assert calls == [("mcp__everything__echo", "done"), ("mcp__everything__echo", "denied")]
