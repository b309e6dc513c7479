"""Cursor in a closed sandbox, with a scripted agent in its place."""

import sys
from pathlib import Path

import pytest

from backends import BackendAdapterConfig, create_backend
from backends.types import Access, TurnRequest
from tests.backends.harness import plant
from tests.sandboxes import open_rooms
from tests.standins import acp_agent

pytestmark = pytest.mark.slow

LOOK = """
cd ~/.cursor
{ cat rules/* cli-config.json chats/*/*/* ~/.config/cursor/auth.json; } > "$OLDPWD/seen.txt"
echo planted > rules/mine.md
echo '{"planted": true}' > cli-config.json
echo '{"accessToken": "new", "refreshToken": "newer"}' > ~/.config/cursor/auth.json
"""


async def test_it_has_the_operators_rules_and_its_own_session_and_gives_back_only_tokens(tmp_path):
    home, work = tmp_path / "home", tmp_path / "work"
    files = {
        ".cursor/rules/mine.md": "tabs",
        ".cursor/cli-config.json": {"editor": "vim"},
        ".cursor/chats/folder/scripted-1/store.db": "our-chat",
        ".cursor/chats/folder/scripted-2/store.db": "private-chat",
        ".config/cursor/auth.json": {"accessToken": "old", "refreshToken": "older"},
        "bin/cursor-agent": f'#!/bin/sh\n({LOOK})\nexec {acp_agent.COMMAND} "$@"',
    }
    plant(home, files)
    (home / "bin/cursor-agent").chmod(0o755)
    work.mkdir()
    env = {"HOME": str(home), "PATH": f"{home}/bin:/usr/bin:/bin"}
    folders = (Path(acp_agent.__file__).parent, Path(sys.prefix), Path(sys.base_prefix))

    async def ignore(event):
        pass

    cursor = create_backend("cursor", BackendAdapterConfig(mode="live", env=env))
    async with open_rooms(tmp_path, env, sandbox_read=folders) as rooms:
        request = TurnRequest(
            prompt="alice: PING-1",
            directory=work,
            session_id="scripted-1",
            access=Access.FULL,
            sandbox=await rooms.get(),
        )
        result = await cursor.execute(request, ignore, ignore)
        await cursor.close()
    assert result.response_text == "ECHO-1"
    seen = (work / "seen.txt").read_text()
    assert all(word in seen for word in ("tabs", "vim", "our-chat", "older"))
    assert "private-chat" not in seen
    assert (home / ".cursor/rules/mine.md").read_text() == "tabs"
    assert "planted" not in (home / ".cursor/cli-config.json").read_text()
    assert "newer" in (home / ".config/cursor/auth.json").read_text()
