"""The hub in this process, with an injected backend."""

import asyncio
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from backends import BackendEventResult, Capabilities
from backends.types import ToolKind, ToolState
from gateway import SessionManager
from gateway.chat.terminal import TerminalPlatform
from gateway.hub import wording
from gateway.hub.hub import open_hub
from gateway.model.run import Request
from gateway.runners.local import LocalRunner
from gateway.settings import Settings
from gateway.store.database import Database
from gateway.store.locks import this_process


class Fixed:
    name = "echo"
    capabilities = Capabilities(sessions=True, approvals=True)

    def __init__(self, result):
        self.result, self.requests = result, []

    async def validate(self): ...

    async def close(self): ...

    async def execute(self, request, on_event, authorize):
        self.requests.append(request)
        return self.result


@asynccontextmanager
async def talking(root, backend):
    config = Settings(data_dir=root / "data", agent_backend="echo")
    runner = LocalRunner(config, default_workspace=root, backends={"echo": backend})
    terminal = TerminalPlatform("test", this_process())

    async def ask(text):
        await terminal.say(text)
        return await terminal.posts.get()

    async with Database(config.database) as db:
        await runner.open()
        try:
            async with open_hub(config, db, runner, [terminal], terminal):
                yield ask, SessionManager(db), runner
        finally:
            await runner.close()


@settings(max_examples=15)
@given(session_id=st.text(min_size=1), is_error=st.booleans())
def test_the_session_id_is_stored_after_a_turn_and_used_by_the_next(session_id, is_error):
    async def scenario(root):
        backend = Fixed(BackendEventResult("done", session_id, is_error))
        async with talking(root, backend) as (ask, sessions, _):
            await ask("one")
            assert await sessions.get("terminal:test", "echo") == session_id
            await ask("two")
        assert [request.session_id for request in backend.requests] == [None, session_id]

    with tempfile.TemporaryDirectory() as root:
        asyncio.run(scenario(Path(root)))


async def test_a_bug_in_one_turn_is_answered_and_the_next_turn_runs(tmp_path):
    async with talking(tmp_path, Fixed(BackendEventResult("done"))) as (ask, _, runner):
        start, runner.start = runner.start, None
        assert (await ask("one")).footer.startswith("Error ")
        runner.start = start
        assert (await ask("two")).text == "done"


def test_a_card_hides_nothing_of_a_command():
    command = "echo ```\nrm \u202efdp.exe\x1b[2K"
    call = ToolState(id="1", name="Bash", kind=ToolKind.EXECUTE, command=command)
    card = wording.card(Request(id="1", subject=call, directory="/w", fingerprint=""), "*a*", "c")
    assert "````sh\necho ```\nrm \\u202efdp.exe\\x1b[2K\n````" in card.text
