"""The hub in this process, with an injected backend."""

import asyncio
import tempfile
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from backends import BackendEventResult, Capabilities
from backends.types import ContextFill, ErrorKind, ToolKind, ToolState, ToolStatus
from gateway import SessionManager
from gateway.chat.terminal import TerminalPlatform
from gateway.hub.hub import open_hub
from gateway.hub.output.activity import activity
from gateway.hub.output.cards import agent_cards
from gateway.model.runner import ApprovalRequest, Progress, ToolRecord
from gateway.runners.local import LocalRunner
from gateway.settings import Settings
from gateway.store.database import Database
from gateway.store.locks import this_process
from tests.backends.harness import plant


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
    terminal = TerminalPlatform("test")

    async def ask(text):
        await terminal.say(text)
        return await terminal.posts.get()

    async with Database(config.database) as db:
        await runner.open()
        try:
            async with open_hub(
                config, db, runner, [terminal], owner=this_process(), observer=terminal
            ):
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
        assert (await ask("one")).footer.startswith("Reference for the operator: ")
        runner.start = start
        assert (await ask("two")).text == "done"


def test_a_card_hides_nothing_of_a_command():
    command = "echo ```\nrm \u202efdp.exe\x1b[2K"
    call = ToolState(id="1", name="Bash", kind=ToolKind.EXECUTE, command=command)
    card = agent_cards.card(
        ApprovalRequest(id="1", subject=call, directory="/w", fingerprint=""), "*a*", "c"
    )
    assert "````sh\necho ```\nrm \\u202efdp.exe\\x1b[2K\n````" in card.text


async def test_a_refused_message_is_not_quoted_to_later_turns(tmp_path):
    refused = BackendEventResult("400: refused", "s1", True, ErrorKind.FAILED, rejected=True)
    backend = Fixed(BackendEventResult("done", "s1"))
    async with talking(tmp_path, backend) as (ask, _, _):
        await ask("one")
        answer, backend.result = backend.result, refused
        assert "left out" in (await ask("poison")).text
        backend.result = answer
        assert (await ask("harmless")).text == "done"
        assert "poison" not in backend.requests[-1].prompt
        assert backend.requests[-1].session_id == "s1"


async def test_status_shows_the_fill_until_the_session_is_compacted(tmp_path):
    backend = Fixed(BackendEventResult("done", "s1", context=ContextFill(150_000, 200_000)))
    async with talking(tmp_path, backend) as (ask, _, _):
        assert "Context" not in (await ask("!status")).text
        await ask("one")
        assert "75% full, 150,000 of 200,000 tokens. `!compact`" in (await ask("!status")).text
        backend.result = BackendEventResult("A summary.", "s2")
        assert (await ask("!compact")).text.startswith("Compacted")
        status = (await ask("!status")).text
        assert "s2" in status and "Context" not in status
        await ask("two")
        assert backend.requests[-1].prompt.endswith(": two")
        assert "quotation" not in backend.requests[-1].prompt


async def test_a_skill_is_listed_and_run_however_its_name_is_typed(tmp_path):
    plant(tmp_path, {".claude/commands/release.md": "Tag $1 and tell $2."})
    backend = Fixed(BackendEventResult("done"))
    async with talking(tmp_path, backend) as (ask, _, _):
        for text in ("!skills", "!skill"):
            assert "`release`" in (await ask(text)).text
        for text in ("!skill release v1 bob", "!Skill `/Release`\nv1 bob", "/release: v1 bob"):
            await ask(text)
            assert "Tag v1 and tell bob." in backend.requests.pop().prompt
        for text in ("!skill relase", "!skill ../release", "!skill ``"):
            assert "no such skill" in (await ask(text)).text
    assert not backend.requests


def test_the_status_keeps_a_working_subagent_in_sight():
    helper = ToolState(id="a", name="Agent", detail="Find the cause", starts_subagent=True)
    done = ToolState(id="b", name="Read", kind=ToolKind.READ, by_subagent=helper.detail)
    done = replace(done, status=ToolStatus.DONE)
    calls = [helper, *(replace(done, paths=(f"{number}.py",)) for number in range(9))]
    text = activity(Progress(tools=tuple(map(ToolRecord, calls))))
    assert "- … Sub-agent `Find the cause`\n- ✓ ↳ Read `5.py`" in text
