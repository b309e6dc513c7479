import base64
import io
import json
from pathlib import Path

import pytest

from gateway.chat.slack.manifest import MANIFEST
from gateway.cli.init import init
from gateway.settings import load_settings

DISCORD = base64.b64encode(b"112233445566778899").decode() + ".abcdef.token"
ENV = Path(".env")


@pytest.fixture
def answer(tmp_path, monkeypatch):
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
    assert json.dumps(MANIFEST, indent=2) in shown and "client_id=112233445566778899" in shown
    assert DISCORD not in shown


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
