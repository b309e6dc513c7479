import asyncio
import errno
import itertools
import json
import re
import shutil
import uuid
from pathlib import Path

import pytest

from backends.direct import history as history_module
from backends.direct.entries import Assistant, Thought, User
from backends.direct.history import History
from backends.tools.calls import Image, ToolCall, ToolResult
from backends.types import Attachment, ErrorKind, SessionStarted, Spent, TextDelta
from tests.backends.direct.harness import conversation, summarising
from tests.backends.direct.scripted import answer
from tests.standins.script import Call, Reply

STORED = Path(__file__).with_name("stored") / "version-1.jsonl"


async def test_a_stored_history_opens_whole_and_resumes_on_either_vendor(agent):
    agent.session = str(uuid.uuid4())
    agent.file.parent.mkdir(parents=True)
    shutil.copy(STORED, agent.file)
    history = await History.open(agent.file.parent, agent.session)
    shot = Attachment(Path("/uploads/shot.png"), "image/png")
    call = ToolCall("call:1", "read", '{"file_path": "a.txt"}')
    assert history.entries == [
        User("alice: PING-1", (Image("image/png", "iVBORw0KGgo="),), (shot,)),
        Assistant("", (call,), (Thought("Look first.", "c2ln"),), 110),
        ToolResult("call:1", "No such file.", failed=True),
        Assistant("There is no a.txt — shall I make it?", context_tokens=140),
    ]
    history.rewrite(history.entries)
    assert agent.file.read_bytes() == STORED.read_bytes(), "a new format needs a new version"
    assert (await agent.say("RECALL")).response_text == 'SEEN: ["PING-1"]'


async def test_reasoning_in_a_stored_history_goes_back_to_the_api_that_gave_it(agent, server):
    agent.session = str(uuid.uuid4())
    agent.file.parent.mkdir(parents=True)
    signed = STORED.read_text()
    for stored, sent in (
        (signed, agent.pick(['"thinking": "Look first."'], [], [])),
        (signed.replace("c2ln", ""), agent.pick([], ['"reasoning_content": "Look first."'], [])),
    ):
        agent.file.write_text(stored)
        server.replies.append(answer(agent, "Yes."))
        await agent.say("Go")
        assert re.findall(r'"\w+": "Look first\."', json.dumps(server.bodies[-1])) == sent


async def test_stored_replies_in_each_apis_own_shape_go_back_to_it(agent, server):
    agent.session = str(uuid.uuid4())
    agent.file.parent.mkdir(parents=True)
    shutil.copy(STORED.with_name("version-1-original.jsonl"), agent.file)
    server.replies.append(answer(agent, "Yes."))
    await agent.say("Go")
    sealed = re.findall(r"SEALED-(\w+)", json.dumps(server.bodies[-1]))
    assert sealed == [agent.pick("anthropic", "chat", "responses")]


async def test_a_kill_at_any_point_leaves_a_session_that_resumes(agent):
    agent.script(Reply(calls=[Call("write", {"file_path": n, "content": "x"}) for n in "ab"]))
    await agent.say("PING-1")
    assert agent.file.stat().st_mode & 0o077 == 0
    data, session = agent.file.read_bytes(), agent.session
    ends = [at + 1 for at, byte in enumerate(data) if byte == ord("\n")]
    agent.asked.clear()
    for length in [*ends, *(end + 9 for end in ends[:-1])]:
        agent.file.write_bytes(data[:length])
        assert (await agent.say("PING-2")).response_text == "ECHO-2"
        lost_results = {3: 2, 4: 1}.get(data[:length].count(b"\n"), 0)
        assert json.dumps(agent.sent.body).count("may or may not have run") == lost_results
        assert (await agent.say("PING-3")).session_id == session
    assert not agent.asked  # nothing ran a second time


async def test_a_call_is_on_disk_before_it_runs(agent):
    waiting = asyncio.Event()
    agent.allows = lambda call: waiting.set() or asyncio.Event().wait()
    turn = asyncio.create_task(agent.say("WRITE: a.txt"))
    await waiting.wait()
    agent.session = agent.saw(SessionStarted)[0].session_id
    assert json.loads(agent.file.read_text().splitlines()[-1])["calls"][0]["name"] == "write"
    turn.cancel()
    await asyncio.wait([turn])
    agent.restart()
    assert (await agent.say("RECALL")).response_text == 'SEEN: ["WRITE: a.txt"]'


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: b"\xff\xfe\n",
        lambda data: data.replace(b"threadhand", b"other"),
        lambda data: data.replace(b'"user"', b"user"),
        lambda data: data + b"[]\n",
        lambda data: data + b'{"role": "user", "text": 3}\n',
        lambda data: data + b'{"role": "assistant", "text": "", "thoughts": [{"txet": ""}]}\n',
    ],
)
async def test_a_damaged_session_is_lost(agent, damage):
    await agent.say("PING-1")
    agent.file.write_bytes(damage(agent.file.read_bytes()))
    assert (await agent.say("PING-2")).error_kind is ErrorKind.SESSION_LOST


async def test_a_file_name_that_is_not_utf8_survives_storage(tmp_path):
    entry = User("Look.", attachments=(Attachment(Path("/uploads/caf\udce9"), "text/plain"),))
    history = History.create(tmp_path)
    history.append(entry)
    assert (await History.open(tmp_path, history.id)).entries == [entry]


async def test_a_session_id_is_not_a_path(agent):
    await agent.say("PING-1")
    result = await agent.say("PING-2", session_id=f"../history/{agent.session}")
    assert result.error_kind is ErrorKind.SESSION_LOST


async def test_a_newer_history_is_refused_untouched(agent):
    await agent.say("PING-1")
    newer = agent.file.read_bytes().replace(b'"version": 1', b'"version": 2') + b"unended"
    agent.file.write_bytes(newer)
    result = await agent.say("PING-2")
    assert result.error_kind is ErrorKind.FAILED and "newer threadhand" in result.response_text
    assert agent.file.read_bytes() == newer


async def test_a_history_that_cannot_be_written_is_a_clear_error(agent):
    (agent.home / "state").write_text("a file in the folder's place")
    assert "DATA_DIR" in (await agent.say("PING-1")).response_text


def length(request):
    return len(json.dumps(conversation(request.body)))


async def test_a_long_conversation_is_compacted_before_it_outgrows_the_context(agent):
    agent.restart(context_tokens=4_000)
    agent.model.reply = lambda r: Reply("The gist." if summarising(r) else "Yes.", usage=False)
    for n in range(30):
        await agent.say(f"Message {n}. " + "word " * 200)
    assert max(map(length, agent.model.requests)) < 4_000 * 4
    assert "Message 0." in next(filter(summarising, agent.model.requests)).prompt
    assert "The gist." in agent.sent.user_texts[0]
    assert [text[:10] for text in agent.sent.user_texts[-2:]] == ["Message 28", "Message 29"]
    assert {event.text for event in agent.saw(TextDelta)} == {"Ye", "s."}
    assert len(agent.saw(Spent)) == len(agent.model.requests)  # each is paid for
    assert agent.file.stat().st_size < 4_000 * 4


@pytest.mark.parametrize("summary", [Reply("The gist."), Reply(), Reply(status=400)])
async def test_compacting_within_a_turn_keeps_the_request(agent, summary):
    agent.restart(context_tokens=4_000, max_turns=16)
    (agent.directory / "a").write_text("word " * 350)

    def reply(request):
        if summarising(request):
            return summary
        return Reply(calls=[Call("read", {"file_path": "a"})], usage=False)

    agent.model.reply = reply
    assert (await agent.say("Mend the pump.")).error_kind is ErrorKind.MAX_TURNS
    assert sum(map(summarising, agent.model.requests)) >= 2
    assert max(map(length, agent.model.requests)) < 4_000 * 4
    assert all(
        request.prompt.endswith("Mend the pump.")
        for request in agent.model.requests
        if not summarising(request)
    )


async def test_a_context_smaller_than_configured_is_found_out(agent):
    too_long = Reply(status=400, error={"message": "prompt is too long: 9 tokens > 8 maximum"})
    agent.model.reply = lambda request: too_long if length(request) > 8_000 else Reply("Yes.")
    for _ in range(20):
        assert (await agent.say("word " * 200)).response_text == "Yes."
    assert "BACKEND_CONTEXT_TOKENS" in (await agent.say("word " * 20_000)).response_text
    assert (await agent.say("Shorter, then.")).response_text == "Yes."


@pytest.mark.parametrize("writes_that_fit", range(5))
async def test_a_full_disk_is_waited_out_and_nothing_is_lost(agent, monkeypatch, writes_that_fit):
    writes = itertools.count()

    def with_little_room(write):
        def fail_for_a_while(*arguments, **options):
            if writes_that_fit <= next(writes) < writes_that_fit + 3:
                raise OSError(errno.ENOSPC, "No space left on device")
            write(*arguments, **options)

        return fail_for_a_while

    monkeypatch.setattr(history_module, "_FULL_DISK_RETRY_SECONDS", 0)
    for name in ("_append", "write_atomically"):
        monkeypatch.setattr(history_module, name, with_little_room(getattr(history_module, name)))
    assert not (await agent.say("RUN: echo kept")).is_error
    stored = (await History.open(agent.file.parent, agent.session)).entries
    assert [type(entry) for entry in stored] == [User, Assistant, ToolResult, Assistant]
