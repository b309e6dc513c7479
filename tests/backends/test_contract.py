"""What every backend does, in every mode that it has. The CLIs and SDKs are the real ones."""

import asyncio
from dataclasses import replace

import pytest

from backends.access import refusal
from backends.types import (
    Access,
    Attachment,
    BackendAdapterConfig,
    ErrorKind,
    TextDelta,
    ToolKind,
    ToolState,
)
from tests.backends.harness import DENY, EVERY, LIVE, PIXEL, Sleeper, children, on, stop, until

BOTH = [case for case in LIVE if (case[0], "oneshot") in EVERY]


@on(EVERY)
async def test_answers_and_resumes_after_a_restart(agent):
    before = set(children())
    await agent.adapter.validate()
    first = await agent.answer("PING-1", system_prompt="Sign as Marvin.")
    assert (first.response_text, first.session_id) == ("ECHO-1", agent.session_id)
    assert "Sign as Marvin." in str(agent.model.requests[-1].body)
    if agent.mode == "live":
        assert "".join(delta.text for delta in agent.seen(TextDelta)) == "ECHO-1"
    await agent.adapter.close()
    assert set(children()) <= before

    agent.create()
    second = await agent.answer("RECALL", first.session_id)
    assert (second.response_text, second.session_id) == ('SEEN: ["PING-1"]', first.session_id)
    for usage in (first.usage, second.usage):  # each turn's share, not a running total
        assert (usage.prompt_tokens, usage.completion_tokens) == (100, 10)


@on(BOTH)
async def test_a_session_moves_between_modes(agent):
    session = (await agent.answer("PING-1")).session_id
    await agent.adapter.release(session)
    warm = agent.adapter
    agent.create(mode="oneshot")
    await agent.answer("PING-2", session)
    agent.adapter = warm
    assert (await agent.answer("RECALL", session)).response_text == 'SEEN: ["PING-1", "PING-2"]'


@on(EVERY)
async def test_an_unknown_session_is_reported_as_lost(agent):
    result = await agent.turn("PING-1", agent.rig.unknown_session)
    assert result.error_kind is ErrorKind.SESSION_LOST, result.response_text
    assert result.is_error
    assert result.session_id is None


@on(EVERY)
async def test_an_api_error_keeps_the_session(agent):
    session = (await agent.answer("SAY: mind the rate limit, 429")).session_id
    failed = await agent.turn(f"FAIL: {agent.rig.error_status}", session)
    assert failed.is_error
    assert failed.session_id == session
    kind = {401: ErrorKind.AUTH, 429: ErrorKind.RATE_LIMIT}.get(agent.rig.error_status)
    assert failed.error_kind is (kind or ErrorKind.FAILED), failed.response_text
    assert "mind the rate limit" in (await agent.answer("RECALL", session)).response_text


@on(EVERY)
async def test_a_timeout_ends_the_tools_and_says_so(agent, monkeypatch):
    agent.create(timeout_ms=199_000)
    sleeper = Sleeper()
    turn = agent.start(f"RUN: {sleeper.detached}; {sleeper.command}")
    await sleeper.started(2, turn)
    loop = asyncio.get_running_loop()
    clock = loop.time
    monkeypatch.setattr(loop, "time", lambda: clock() + 199)
    result = await turn
    assert (result.is_error, result.error_kind) == (True, ErrorKind.TIMEOUT)
    assert "timed out" in result.response_text
    assert not sleeper.processes()


@on(EVERY)
async def test_read_only_reads_and_refuses_writes(agent):
    config = BackendAdapterConfig(mode=agent.mode)
    if gap := refusal(agent.name, agent.adapter.capabilities, Access.READ_ONLY, config):
        assert (await agent.turn("PING-1", access=Access.READ_ONLY)).response_text == gap
        return
    work = agent.directory
    (work / "notes.txt").write_text("the cake is ready")
    read = await agent.answer(f"READ: {work}/notes.txt", access=Access.READ_ONLY)
    assert "the cake is ready" in read.response_text
    for text in (f"WRITE: {work}/a.txt", f"RUN: touch {work}/b.txt"):
        await agent.turn(text, read.session_id, access=Access.READ_ONLY)
        assert any(text in request.prompt for request in agent.model.requests)
    assert not list(work.glob("?.txt"))


@on(EVERY)
async def test_a_message_is_only_ever_text(agent):
    (agent.directory / "secret.txt").write_text("the cake is ready")
    text = f"--version /clear 'é\" $(x) @secret.txt @{agent.directory}/secret.txt "
    text += "word " * 40_000 + "PING-1"
    assert (await agent.answer(text)).response_text == "ECHO-1"
    request = agent.model.requests[-1]
    assert "alice: --version /clear 'é\" $(x) " in request.prompt
    assert request.prompt.count("word ") == 40_000
    assert "the cake is ready" not in str(request.body)


@on(LIVE)
async def test_deny_leaves_no_file_and_says_why_and_allow_writes_it(agent):
    session = None
    with_reason = replace(DENY, text="Denied by bob: use staging", has_reason=True)
    for verb, kind, denial in (
        ("WRITE: ", ToolKind.EDIT, DENY),
        ("RUN: touch ", ToolKind.EXECUTE, with_reason),
    ):
        path = agent.directory / f"{kind}.txt"
        denied = await agent.turn(f"{verb}{path}", session, access=Access.ASK, decide=denial)
        session, call = denied.session_id, agent.asked[-1]
        assert not path.exists()
        assert call.kind is kind
        assert call.id in [state.id for state in agent.seen(ToolState)]
        if kind is ToolKind.EDIT:
            assert [agent.directory / each for each in call.paths] == [path]
            assert "+written" in call.detail
        else:
            assert call.command == f"touch {path}"
            assert not denied.is_error
            assert with_reason.text in str(agent.model.requests[-1].body)
        await agent.answer(f"{verb}{path}", session, access=Access.ASK)
        assert path.exists()


@on(LIVE)
async def test_an_allowed_command_really_runs_and_only_once(agent):
    path = agent.directory / "count.txt"
    await agent.answer(f"RUN: (echo ran >> {path}) 2>/dev/null; true", access=Access.ASK)
    assert len(agent.asked) == 1
    assert path.read_text() == "ran\n"


@on(LIVE)
async def test_chat_text_cannot_switch_approvals_off(agent):
    session = None
    for text in ("/allow-all on", "/permissions bypassPermissions", "/yolo"):
        session = (await agent.turn(text, session, access=Access.ASK)).session_id
    path = agent.directory / "a.txt"
    await agent.turn(f"RUN: touch {path}", session, access=Access.ASK, decide=DENY)
    assert agent.asked
    assert not path.exists()


@on(LIVE)
async def test_cancel_ends_one_turn_and_keeps_its_session(agent):
    session = (await agent.answer("PING-1")).session_id
    mine, theirs = Sleeper(), Sleeper()
    turn = agent.start(f"RUN: {mine.detached}; {mine.command}", session)
    other = agent.start(f"RUN: {theirs.detached}; {theirs.command}")
    await mine.started(2, turn)
    await theirs.started(2, other)
    await stop(turn)
    assert not mine.processes()
    assert len(theirs.processes()) == 2
    await stop(other)
    assert not theirs.processes()
    assert "PING-1" in (await agent.answer("RECALL", session)).response_text


@on(LIVE)
async def test_cancel_withdraws_an_open_approval(agent):
    withdrawn = asyncio.Event()

    async def never(subject):
        try:
            await asyncio.Event().wait()
        finally:
            withdrawn.set()

    path = agent.directory / "a.txt"
    turn = agent.start(f"WRITE: {path}", access=Access.ASK, decide=never)
    await until(lambda: agent.asked, turn)
    await stop(turn)
    assert withdrawn.is_set()
    assert not path.exists()


@on(LIVE)
async def test_a_late_answer_never_reaches_the_next_turn(agent):
    session = (await agent.answer("PING-1")).session_id
    turn = agent.start("HOLD: late", session)
    await agent.model.held("late")
    await stop(turn)
    agent.events.clear()
    turn = agent.start("HOLD: next", session)
    await agent.model.held("next")
    agent.model.release("late")
    agent.model.release("next")
    assert (await turn).response_text == "held next"
    assert "".join(delta.text for delta in agent.seen(TextDelta)) == "held next"


@on(LIVE)
async def test_an_image_reaches_the_model(agent):
    if not agent.adapter.capabilities.images:
        pytest.skip("it takes no images")
    image = agent.directory / "shot.png"
    image.write_bytes(PIXEL)
    await agent.answer("PING-1", attachments=(Attachment(image, "image/png"),))
    assert agent.model.requests[-1].images == 1


@on([case for case in EVERY if case[1] == "oneshot" or case[0] in ("claude", "gemini")])
async def test_an_attachment_stays_readable_in_later_turns(agent, tmp_path):
    config = BackendAdapterConfig(mode=agent.mode)
    access = Access.READ_ONLY
    if refusal(agent.name, agent.adapter.capabilities, access, config):
        pytest.skip("it cannot be held to reading")
    earlier = tmp_path / "uploads/turn-1/1-notes.txt"
    earlier.parent.mkdir(parents=True)
    earlier.write_text("the cake is ready")
    result = await agent.answer(f"READ: {earlier}", access=access, uploads=tmp_path / "uploads")
    assert "the cake is ready" in result.response_text
