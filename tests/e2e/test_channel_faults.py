"""One channel's workspace and a fallback are missing, and the daemon serves the rest."""

import json

import pytest

pytestmark = pytest.mark.slow


async def test_the_channel_says_why_and_the_operator_sees_it(site, chat):
    workspace = site.root / "unmounted"
    config = site.root / "team.yaml"
    config.write_text(json.dumps({"channels": {chat.other_channel: {"workspace": str(workspace)}}}))
    site.env |= {"CONFIG_FILE": str(config), "BACKEND_FALLBACKS": "acp", "ACP_COMMAND": "/no/agent"}
    await site.start()
    await site.ask("served", "served")
    await site.ask("hello", "is not a directory", channel=chat.other_channel)

    await site.until(lambda: len(site.sql("SELECT 1 FROM troubles")) == 2)
    troubles = json.loads((await site.cli("status", "--json")).out)["troubles"]
    subjects = {(trouble["kind"], trouble["subject"]) for trouble in troubles}
    assert subjects == {("channel", chat.other_channel), ("backend", "acp")}
    assert (await site.cli("doctor")).code == 1

    workspace.mkdir()
    await site.ask("mounted", "mounted", channel=chat.other_channel)
