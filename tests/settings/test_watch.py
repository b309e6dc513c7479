import json
import re

import pytest

from gateway.settings import SettingsError, load_settings

SOUND = {"senders": ["B0ALERTS"], "prompt": "Find the cause.", "run_as": "U0ALICE"}
SERVING = {"SLACK_BOT_TOKEN": "xoxb-1", "SLACK_APP_TOKEN": "xapp-1", "ALLOWED_USERS": "*"}


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(keys, channel="C01", **environ):
        config = {"channels": {channel: {"watch": SOUND | keys}}}
        (tmp_path / "config.yaml").write_text(json.dumps(config))
        environ = {"CONFIG_FILE": "config.yaml", **SERVING, **environ}
        return load_settings(environ=environ, serving=True)

    return load


def test_the_defaults(load):
    watch = load({}).watches()["C01"]
    assert (watch.access, watch.tools) == ("read-only", ())
    assert (watch.cooldown_minutes, watch.runs_per_hour) == (10, 12)


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"senders": []}, "senders: is empty"),
        ({"senders": ["*"]}, "senders: * would let anyone"),
        ({"senders": ["sentry"]}, "senders: 'sentry' is not the id"),
        ({"senders": [112233]}, "senders: '112233' is not an id on Slack"),
        ({"prompt": " "}, "prompt: "),
        ({"run_as": "S0ONCALL"}, "run_as: 'S0ONCALL' is not one person's id"),
        ({"run_as": "*"}, "run_as: '*' is not one person's id"),
        ({"access": "auto"}, "access: auto needs a sandbox"),
        ({"tools": ["Bash(ls)"]}, "tools: 'Bash(ls)' is not an MCP tool"),
        (
            {"tools": ["read_chat"]},
            "tools: 'read_chat' is not a tool. Did you mean mcp__threadhand__read_chat?",
        ),
        ({"tools": ["schedule"]}, "tools: an alert never gets schedule"),
        ({"tools": ["mcp__threadhand__schedule"]}, "tools: an alert never gets schedule"),
        ({"runs_per_hour": 0}, "runs_per_hour: "),
        ({"cooldown_minutes": 2000}, "cooldown_minutes: "),
    ],
)
def test_a_bad_key(load, keys, problem):
    with pytest.raises(SettingsError, match=re.escape(f"channels.C01.watch.{problem}")):
        load(keys)


def test_a_channel_that_is_not_served(load):
    with pytest.raises(SettingsError, match="Add it to ALLOWED_CHANNELS"):
        load({}, ALLOWED_CHANNELS="C02")
    with pytest.raises(SettingsError, match="Set DISCORD_BOT_TOKEN"):
        load({"senders": [11], "run_as": 22}, channel="33")
