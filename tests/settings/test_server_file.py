"""MCP_CONFIG_FILE, as people write it."""

import json

import pytest

from backends.process.environment import agent_environment
from gateway.masking import Masker
from gateway.settings import SettingsError, load_settings
from gateway.settings.servers.definitions import HttpServer, StdioServer

KEY = "Zk3yOfTheTracker77100x"
URL = "https://wiki.example.com/mcp"
FROM_AN_EDITOR = """\
{
  // The wiki, at https://wiki.example.com
  "inputs": [],
  "servers": {
    "wiki": {"type": "http", "url": "https://wiki.example.com/mcp", /* ours */
             "headers": {"Authorization": "Bearer ${env:WIKI}", "X-List": "a,]"},},
  },
}
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content, encoding="utf-8", serving=False, **environ):
        text = content if isinstance(content, str) else json.dumps({"mcpServers": content})
        (tmp_path / "mcp.json").write_bytes(text.encode(encoding))
        return load_settings(environ={"MCP_CONFIG_FILE": "mcp.json", **environ}, serving=serving)

    return load


def test_a_command_with_variables_from_the_env_file(load, tmp_path):
    (tmp_path / ".env").write_text(f"TRACKER={KEY}\n")
    env = {"KEY": "${TRACKER}", "SITE": "${SITE:-eu}", "DEBUG": True, "NOTHING": "${NO:-}"}
    entry = {"command": "bin/run", "args": ["--port", 80], "env": env, "cwd": "a", "timeout": 5000}
    settings = load({"tracker": entry, "off": {"command": "${UNSET}", "disabled": True}})
    assert settings.servers() == {
        "tracker": StdioServer(
            argv=("bin/run", "--port", "80"),
            env={"KEY": KEY, "SITE": "eu", "DEBUG": "true", "NOTHING": ""},
            cwd=tmp_path / "a",
            call_seconds=5,
        )
    }
    assert KEY not in repr(settings.servers()) + repr(settings.server_file)
    assert tmp_path / "mcp.json" in settings.private_paths()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_an_editor(load, encoding):
    settings = load(f"```json\n{FROM_AN_EDITOR}```".replace("\n", "\r\n"), encoding, WIKI=KEY)
    headers = {"Authorization": f"Bearer {KEY}", "X-List": "a,]"}
    assert settings.servers() == {"wiki": HttpServer(url=URL, headers=headers)}


@pytest.mark.parametrize(
    ("entry", "uses_sse"),
    [
        ({"url": URL, "type": "streamable-http"}, False),
        ({"url": URL, "type": "SSE"}, True),
        ({"url": "https://wiki.example.com/v1/sse"}, True),
        ({"httpUrl": URL}, False),
        ({"serverUrl": URL}, False),
    ],
)
def test_the_transport_of_a_url(load, entry, uses_sse):
    assert load({"wiki": entry}).servers()["wiki"].uses_sse is uses_sse


def test_a_whole_command_line_is_split_before_it_is_filled_in(load):
    settings = load({"a": {"command": "run 'x y' ${WHERE}"}}, WHERE="my files")
    assert settings.servers()["a"].argv == ("run", "x y", "my files")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (f'{{"mcpServers": {{\n// a\n"a": {{"url": "{KEY}" "b"}}}}}}', "line 3, column 39"),
        ("", "is empty"),
        ("[" * 100_000, "too large"),
        ('{"mcpservers": {}}', 'should be as in {"mcpServers"'),
        ('{"mcpServers": {"a": {}, "a": {}}}', "'a' is written twice"),
        ({"a": {"url": "${WIKI}"}}, "a.url: WIKI is not set"),
        ({"a": {"url": "${input:url}"}}, "only an editor can fill in"),
        ({"a": {"url": "${WIKI"}}, "neither ${NAME} nor"),
        ({"a": {"url": f"wiki.example.com/{KEY}"}}, "should start with https://"),
        ({"a": {"url": URL, "headers": {"K": f"{KEY}\nx"}}}, "a.headers.K: holds a character"),
        ({"a": {"url": URL, "type": "htp"}}, "Did you mean http?"),
        ({"a": {"url": URL, "type": "stdio"}}, "stdio needs a command"),
        ({"a": {"url": URL, "command": "x"}}, "either a command"),
        ({"a": {"url": URL, "timeout": 60}}, "number of milliseconds"),
        ({"a": {"command": " "}}, "command: is empty"),
        ({"a": {"command": "x", "args": "-y z"}}, "should be a list"),
        ({"a": {"command": "x", "env": {"A": "${SLACK_BOT_TOKEN}"}}}, "no server gets it"),
        ({"a": URL}, "'a' should be as in"),
        ({"Threadhand": {"url": URL}}, "threadhand's own tools"),
        ({"Brave Search": {"url": URL}}, "as in brave-search"),
        ({"a__b": {"url": URL}}, "cannot be a server's name"),
        ({"wiki": {"url": URL}, "Wiki": {"url": URL}}, "only in letter case"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_named_and_no_value_is_quoted(load, content, words):
    with pytest.raises(SettingsError) as error:
        load(content)
    (problem,) = error.value.problems
    assert problem.startswith("MCP_CONFIG_FILE: ") and words in problem and KEY not in problem


def test_a_key_that_is_ignored_gets_a_warning(load):
    entry = {"url": URL, "header": {"a": "b"}, "autoApprove": ["read"], "alwaysAllow": []}
    misspelt, approval = load({"wiki": entry}).warnings
    assert "wiki.header: is ignored. Did you mean headers?" in misspelt
    assert "ALLOW_RULES" in approval


def test_a_channel_must_name_a_server_unless_only_workers_have_the_file(load, tmp_path):
    (tmp_path / "c.yaml").write_text("channels: {C01: {mcp: [wikki]}}")
    with pytest.raises(SettingsError, match=r"channels.C01.mcp: 'wikki'.*Did you mean wiki\?"):
        load({"wiki": {"url": URL}}, CONFIG_FILE="c.yaml")
    hub = load({"wiki": {"url": "${UNSET}"}}, CONFIG_FILE="c.yaml", TEMPORAL_ADDRESS="here:7233")
    with pytest.raises(SettingsError, match="UNSET is not set"):
        hub.servers()


@pytest.mark.parametrize(
    ("channel", "repository", "left"),
    [
        ({}, {}, None),
        ({"mcp": ["a"]}, {}, ("a",)),
        ({}, {"mcp": ["b"]}, ("b",)),
        ({"mcp": ["a", "b"]}, {"mcp": ["b", "c"]}, ("b",)),
        ({"mcp": ["a"]}, {"mcp": ["b"]}, ()),
        ({"mcp": []}, {"mcp": ["b"]}, ()),
    ],
)
def test_a_channel_and_its_repository_both_narrow(load, tmp_path, channel, repository, left):
    path = str(tmp_path / "shop")
    config = {
        "repositories": {"shop": {"path": path, **repository}},
        "channels": {"C01": channel, "C02": {"workspace": path, **channel}},
    }
    (tmp_path / "c.yaml").write_text(json.dumps(config))
    settings = load({name: {"url": URL} for name in "abc"}, CONFIG_FILE="c.yaml")
    assert settings.policy("C01", "shop").servers == settings.policy("C02").servers == left


def test_a_file_in_a_workspace_warns_and_is_refused_if_secrets_are_written_in_it(load, tmp_path):
    environ = {"WORKSPACE_DIR": str(tmp_path), "DATA_DIR": str(tmp_path.parent / "data")}
    settings = load({"a": {"command": "x", "env": {"KEY": "${K}"}}}, K=KEY, **environ)
    assert "is inside WORKSPACE_DIR" in settings.warnings[0]
    assert not settings.workspace_problems()
    with pytest.raises(SettingsError, match="with secrets written in it"):
        load({"a": {"command": "x", "env": {"KEY": KEY}}}, serving=True, **environ)


@pytest.mark.parametrize(
    "entry",
    [
        {"command": "x", "env": {"ANYTHING": KEY}},
        {"command": "x", "env": {"DATABASE": f"postgres://me:{KEY}@db/shop"}},
        {"command": "x", "env": {"HEADERS": json.dumps({"Authorization": f"Bearer {KEY}"})}},
        {"command": "x", "args": ["--api-key", KEY]},
        {"command": "x", "args": [f"--access-token={KEY}"]},
        {"command": "x", "args": ["--header", f"Authorization: Bearer {KEY}"]},
        {"command": "x", "args": [f"--header=X-Login: Bearer {KEY}"]},
        {"command": "x", "args": ["--config", json.dumps({"apiKey": KEY})]},
        {"command": "x", "args": [f"Server=db;User Id=me;Password={KEY};"]},
        {"command": "x", "args": [f"jdbc:postgresql://db/shop?password={KEY}&ssl=true"]},
        {"command": "sh", "args": ["-c", f"cd /srv && A_TOKEN={KEY} exec x"]},
        {"command": "sh", "args": ["-c", f"x --api-secret '{KEY}' postgres://me@db"]},
        {"command": "sh", "args": ["-c", f"x postgres://me:{KEY}@db"]},
        {"command": "docker", "args": ["run", f"--env=A_TOKEN={KEY}"]},
        {"command": "x", "env": {"DB": f"host=db password={KEY}"}},
        {"command": "x", "args": ["${FILLED}"]},
        {"url": URL, "headers": {"Authorization": f"Bearer {KEY}"}},
        {"url": URL, "headers": {"Cookie": f"session={KEY}; theme=dark"}},
        {"url": f"{URL}?apiKey={KEY}"},
        {"url": f"{URL}/{KEY}/sse"},
    ],
)
def test_a_secret_is_masked_wherever_it_is_written(load, entry):
    masker = Masker(load({"a": entry}, FILLED=KEY).secrets())
    assert masker.mask(f"It is {KEY}.") == "It is [secret]."


@pytest.mark.parametrize(
    "key", ["Zx81kQ9fLm27TbV04nRs.55Wd", "3f2b8c1e-7a4d-4e0b-9c55-d1a2b3c4e5f6"]
)
def test_a_key_that_nothing_names_is_known_by_its_look(load, key):
    for entry in (
        {"command": "x", "args": [key]},
        {"command": "x", "args": ["-k", key]},
        {"url": f"{URL}?k={key}"},
        {"url": f"{URL}/{key}/mcp"},
    ):
        assert load({"a": entry}).secrets() == [key]


def test_harmless_values_are_not_masked(load, tmp_path):
    env = {
        "STAGE": "production",
        "ROOT": str(tmp_path / "My Notes"),
        "STORE": "/srv/shop/data",
        "SENTRY_ORG": "acme-corp-2",
        "JIRA": "https://acme.example.com/jira",
        "SINCE": "2026-01-31",
        "KIND": "application/json",
    }
    arguments = ["-y", "@acme/server", "${HOME}", "mcp-server-sqlite3-tools", "x --token $T"]
    arguments += ["--project-id", "3f2b8c1e7a4d4e0b9c55d1a2", "acme/x@sha256:3f2b8c1e7a4d4e0b9c55"]
    entry = {"command": "x", "args": arguments, "env": env}
    assert load({"a": entry}, HOME=str(tmp_path)).secrets() == []


def test_a_servers_variable_reaches_no_agent_unless_named_or_needed_by_its_model(load):
    names = ("MCP_WIKI", "MCP_SHARED", "ANTHROPIC_API_KEY", "GH_TOKEN")
    entry = {"command": "x", "args": [f"${{{name}}}" for name in (*names, "PATH")]}
    entry["env"] = {"PASSWORD": "${MCP_WORD}"}
    environ = dict.fromkeys(names, KEY) | {"MCP_WORD": "swordfish"}
    environ |= {"PATH": "/bin:/x1", "AGENT_ENV": "MCP_SHARED"}
    config = load({"a": entry}, **environ).backend_config("claude")
    passed_on = agent_environment(config, ("MCP_*", "ANTHROPIC_*", "GH_*"))
    assert passed_on.keys() == {"PATH", "MCP_CONFIG_FILE", *names[1:]}
