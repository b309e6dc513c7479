"""Without a sandbox, the operator may keep a CLI's sessions behind a link."""

import json
from datetime import UTC, datetime

from backends.agents.claude.transcript import retract
from backends.agents.gemini.sessions import latest_messages
from backends.cli.spec import LaunchContext
from backends.types import Access, BackendAdapterConfig, TurnRequest
from tests.backends.harness import plant


def context_with_link(home, link, files):
    plant(home / "other-disk", files)
    (home / link).parent.mkdir()
    (home / link).symlink_to(home / "other-disk")
    request = TurnRequest(prompt="", directory=home, access=Access.ASK, session_id="s1")
    return LaunchContext(BackendAdapterConfig(), request, home / "files", {"HOME": str(home)})


def test_geminis_messages_are_read(tmp_path):
    files = {"work/chats/session-1-s1.jsonl": {"type": "gemini", "id": "m1"}}
    assert "m1" in latest_messages(context_with_link(tmp_path, ".gemini/tmp", files), "s1")


def test_claudes_rejected_message_is_taken_back(tmp_path):
    message = {"type": "user", "timestamp": "2021-01-01T00:00:00Z", "text": "rejected"}
    files = {"work/s1.jsonl": f"{{}}\n{json.dumps(message)}\n"}
    retract(
        context_with_link(tmp_path, ".claude/projects", files), datetime(2020, 1, 1, tzinfo=UTC)
    )
    assert "rejected" not in (tmp_path / "other-disk/work/s1.jsonl").read_text()
