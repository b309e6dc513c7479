"""What `doctor` says about rules that name no tool of the team's servers."""

import json

import pytest

from gateway.cli.doctor.server_checks import check_servers
from gateway.settings import load_settings
from tests.mcp_servers import scripted, write_config


@pytest.fixture
def warnings(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")

    async def warnings(allow_rules="", tools=()):
        watch = {"senders": ["B01"], "prompt": "Look.", "run_as": "U01", "tools": tools}
        config = tmp_path / "config.yaml"
        config.write_text(json.dumps({"channels": {"C01": {"watch": watch}}}))
        servers = write_config(tmp_path, tracker=scripted(), wiki={"command": "no-such-server"})
        environ = {"CONFIG_FILE": str(config), "MCP_CONFIG_FILE": str(servers)}
        checks = await check_servers(load_settings(environ=environ | {"ALLOW_RULES": allow_rules}))
        return [f"{each.name}: {each.detail} {each.fix}" for each in checks if each.state == "warn"]

    return warnings


async def test_a_misspelt_server_or_tool_gets_the_nearest_name(warnings):
    server, tool, ours = await warnings(
        "mcp__traker__echo,mcp__tracker__get-env", tools=["mcp__threadhand__readchat"]
    )
    assert server.startswith("ALLOW_RULES: mcp__traker__echo") and "mean tracker?" in server
    assert "Did you mean mcp__tracker__get_env?" in tool
    assert ours.startswith("Watch C01") and "mean mcp__threadhand__read_chat?" in ours


async def test_rules_that_may_work_pass(warnings):
    rules = "Bash(ls),mcp__tracker,mcp__t*__get_*,mcp__wiki__search,mcp__agents_own__get"
    assert not await warnings(rules, tools=["mcp__threadhand__read_chat", "mcp__tracker__echo"])


async def test_a_watch_is_expected_to_name_the_teams_servers(warnings):
    (warning,) = await warnings(tools=["mcp__sentry__get_*"])
    assert "mcp__sentry__get_* names no server of MCP_CONFIG_FILE" in warning
