import asyncio
import base64
import io
import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from gateway.chat.slack.manifest import MANIFEST, creation_link
from gateway.chat.slack.trial import SlackTrial
from gateway.cli.init import team_setup
from gateway.cli.init.command import init
from gateway.cli.init.registries import registry_hosts
from gateway.settings import load_settings
from tests.programs import ROOT
from tests.standins.slack import FakeSlack

DISCORD = base64.b64encode(b"112233445566778899").decode() + ".abcdef.token"
ENV = Path(".env")
UP_TO_THE_TEAM = ("echo", "", "*", "", "")


@pytest.fixture
def machine(monkeypatch):
    """What `init` finds out about the machine."""
    machine = SimpleNamespace(no_sandbox=None, registries=["pkg.example:443", "[::1]:3141"])

    async def why_unavailable(environ):
        return machine.no_sandbox

    monkeypatch.setattr(team_setup, "why_unavailable", why_unavailable)
    monkeypatch.setattr(team_setup, "registry_hosts", lambda environ: machine.registries)
    return machine


@pytest.fixture
def answer(tmp_path, monkeypatch, machine):
    (tmp_path / "bob's #1 repo").mkdir()
    monkeypatch.chdir(tmp_path)

    def answer(*lines):
        monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{line}\n" for line in lines)))
        return init(ENV)

    return answer


def test_the_answers_are_enough_to_serve(answer, tmp_path, capsys):
    assert answer("Codex", "bob's #1 repo", "U1, U2", "xoxb-1", "xapp-1", DISCORD) == 0
    settings = load_settings(ENV, {}, serving=True)
    assert (settings.agent_backend, settings.allowed_users) == ("codex", ("U1", "U2"))
    assert settings.workspace_dir == tmp_path / "bob's #1 repo"
    assert ENV.stat().st_mode & 0o777 == 0o600
    shown = capsys.readouterr().out
    assert "client_id=112233445566778899" in shown and DISCORD not in shown


@pytest.mark.parametrize(
    ("answers", "has_slack", "has_discord"),
    [
        (["Slack", "xoxb-1", "xapp-1"], True, False),
        (["teams", "discord", DISCORD], False, True),
        (["both", "xoxb-1", "xapp-1", DISCORD], True, True),
        (["", DISCORD], False, True),
    ],
)
def test_only_the_chosen_platform_is_set_up(answer, capsys, answers, has_slack, has_discord):
    assert answer("echo", "", "*", *answers, "n") == 0
    settings = load_settings(ENV, {}, serving=True)
    shown = capsys.readouterr().out
    assert bool(settings.slack_app_token) == (creation_link() in shown) == has_slack
    assert bool(settings.discord_bot_token) == ("switch off Public Bot" in shown) == has_discord
    assert "team set-up?" in shown
    assert ("/invite" in shown, "first open the invite link" in shown) == (has_slack, has_discord)


def test_the_manual_has_the_manifest_that_the_link_holds():
    assert json.loads((ROOT / "docs/slack-manifest.json").read_text()) == MANIFEST


async def test_it_ends_by_offering_to_try_a_channel(answer, capsys, monkeypatch):
    monkeypatch.setattr(SlackTrial, "preview_seconds", 0)
    monkeypatch.setattr("gateway.cli.loading.configure_logging", lambda settings: None)
    async with FakeSlack() as slack:
        ENV.write_text("".join(f"{name}={value}\n" for name, value in slack.env.items()))
        answers = ("y", *UP_TO_THE_TEAM, "n", "#general", slack.channel)
        assert await asyncio.to_thread(answer, *answers) == 0
    shown = capsys.readouterr().out
    assert "not a channel's id" in shown and "all that was posted is removed" in shown


def test_a_bad_answer_is_explained_and_asked_again(answer, capsys):
    assert answer("ecko", "echo", "gone", ".", "", "@alice", "*", "xapp-1", "", "nonsense", "") == 0
    shown = capsys.readouterr().out
    for said in (
        "mean echo?",
        "not a directory",
        "could read",
        "not an id",
        "xoxb-.",
        "not a Disc",
    ):
        assert said in shown
    assert ENV.read_text().splitlines()[1:] == ["AGENT_BACKEND=echo", "ALLOWED_USERS=*"]


def test_a_backend_gets_what_it_needs(answer):
    assert answer("openai", "m1", "http://127.0.0.1:1/v1", "", "", "*") == 0
    assert load_settings(ENV, {}).backend_config("openai").model == "m1"
    assert answer("y", "cursor", "", "") == 0
    assert load_settings(ENV, {}).agent_access == "read-only"


def test_an_existing_file_changes_only_with_consent_and_keeps_its_other_lines(answer):
    before = "# ours\nAGENT_BACKEND=codex\nallowed_users=U1\nSANDBOX=bubblewrap"
    ENV.write_text(before)
    assert (answer(""), answer("y", "echo"), ENV.read_text()) == (1, 1, before)
    assert answer("y", "", "", "U2") == 0
    assert ENV.read_text() == "# ours\nAGENT_BACKEND=codex\nSANDBOX=bubblewrap\nALLOWED_USERS=U2\n"
    assert ENV.stat().st_mode & 0o777 == 0o600


def test_a_token_that_was_there_before_gets_its_link_and_what_it_lacks(answer, capsys):
    ENV.write_text(f"DISCORD_BOT_TOKEN={DISCORD}\n")
    assert answer("y", "echo", "", "alice", "") == 0
    shown = capsys.readouterr().out
    assert "'alice' looks like a name" in shown and "client_id=112233445566778899" in shown
    assert "ALLOWED_USERS: is empty" in shown and "threadhand serve" in shown


@pytest.mark.parametrize("rest", [(), ("", "", ""), ("maybe", "No")])
def test_the_team_set_up_needs_a_yes(answer, rest):
    assert answer(*UP_TO_THE_TEAM, *rest) == 0
    assert ENV.read_text().splitlines()[1:] == ["AGENT_BACKEND=echo", "ALLOWED_USERS=*"]


def test_the_team_set_up_has_threads_a_sandbox_and_if_wanted_the_registries(answer, machine):
    assert answer(*UP_TO_THE_TEAM, "y") == 0
    settings = load_settings(ENV, {})
    assert (settings.session_scope, settings.sandbox) == ("thread", "bubblewrap")
    assert (settings.agent_access, settings.network_allow) == ("auto", ())

    assert answer("y", *UP_TO_THE_TEAM, "y", "y") == 0
    machine.registries = ["other.example:443"]
    assert answer("y", *UP_TO_THE_TEAM, "y", "y") == 0
    assert load_settings(ENV, {}).network_allow == ("pkg.example:443", "[::1]:3141")


def test_without_bubblewrap_the_team_set_up_says_why_and_has_only_threads(answer, machine, capsys):
    machine.no_sandbox = "Install it."
    assert answer(*UP_TO_THE_TEAM, "y", "y") == 0
    assert ENV.read_text().splitlines()[3:] == ["SESSION_SCOPE=thread"]
    assert "none can start. Install it." in capsys.readouterr().out


def test_registries_come_from_variables_and_files_without_their_logins(tmp_path):
    files = {
        "etc/pip.conf": "[global]\nindex_url = http://a.example/simple\nproxy = http://no.example\n"
        "[install]\nextra-index-url =\n  https://me:100%@b.example\n  https://c.example:8443/x",
        ".pip/pip.conf": "index-url = https://no-section.example",
        ".config/uv/uv.toml": '[[index]]\nurl = "https://d.example"\n'
        '[pip]\nextra-index-url = ["https://A.example:80/"]',
        ".npmrc": "; registry=https://old.example\r\n//e.example/:_authToken=secret\r\n"
        '@team:registry = "https://e.example" # or https://no.example\r\n',
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    environ = {
        "HOME": str(tmp_path),
        "PIP_INDEX_URL": "https://sec/ret@no.example/simple file:///srv/wheels",
        "UV_INDEX": "own=https://secret@f.example/simple http://[::1]:3141",
        "npm_config_registry": "https://g.example/",
    }
    assert sorted(registry_hosts(environ, system=tmp_path / "etc")) == [
        "[::1]:3141",
        "a.example:80",
        "b.example:443",
        "c.example:8443",
        "d.example:443",
        "e.example:443",
        "f.example:443",
        "g.example:443",
    ]
