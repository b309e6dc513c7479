import asyncio

import psutil
import pytest

from backends.process.descendants import running
from backends.types import Access, Attachment, ErrorKind, TextDelta
from tests.backends.harness import ALLOW, Sleeper, stop, until

PID = "say(os.getpid())"
DELTA = "send(type='stream_event', event={'delta': {'type': 'text_delta', 'text': 'so far'}})"


async def process_of(agent, session_id=None, **fields):
    result = await agent.answer(PID, session_id, **fields)
    return result.session_id, psutil.Process(int(result.response_text))


async def test_a_follow_up_reuses_the_process_unless_its_access_changed(unruly):
    agent = unruly()
    session, first = await process_of(agent)
    assert await process_of(agent, session) == (session, first)
    _, second = await process_of(agent, session, access=Access.READ_ONLY)
    assert second != first
    assert not running(first)


async def test_an_attachment_costs_no_new_process(unruly, tmp_path):
    agent, fields = unruly(), {"access": Access.READ_ONLY, "uploads": tmp_path / "uploads"}
    first = await process_of(agent, **fields)
    path = tmp_path / "uploads/turn-2/log.txt"
    path.parent.mkdir()
    attached = (Attachment(path, "text/plain"),)
    assert await process_of(agent, first[0], attachments=attached, **fields) == first


async def test_a_process_that_died_while_idle_is_replaced_unnoticed(unruly):
    agent = unruly()
    session, first = await process_of(agent)
    first.kill()  # and no pause, so the pool cannot know yet
    resumed, second = await process_of(agent, session)
    assert (resumed, second != first) == (session, True)


async def test_a_death_in_mid_call_is_an_error_and_is_not_repeated(unruly):
    agent = unruly()
    session, _ = await process_of(agent)
    result = await agent.turn(f"{DELTA}; sys.exit('out of memory')", session)
    assert result.is_error
    assert "out of memory" in result.response_text
    assert len(agent.seen(TextDelta)) == 1
    assert (await process_of(agent, session))[0] == session


async def test_an_agent_that_ignores_cancel_never_answers_the_next_call(unruly):
    agent = unruly()
    call = agent.start(f"{DELTA}; sys.stdin.readline(); sys.stdin.readline(); say('late')")
    await until(lambda: agent.seen(TextDelta), call)
    await stop(call)
    assert (await agent.answer("say('own')", agent.session_id)).response_text == "own"


async def test_a_result_that_nobody_asked_for_is_not_an_answer(unruly):
    stray = "say('background', origin={'kind': 'task-notification'})"
    assert (await unruly().answer(f"{stray}; say('own')")).response_text == "own"


async def test_the_longest_idle_process_makes_room(unruly):
    agent = unruly(max_warm=2)
    oldest, *others = [(await process_of(agent))[1] for _ in range(3)]
    await until(lambda: not running(oldest))
    assert all(map(running, others))


async def test_messages_around_idle_expiry_are_all_answered(unruly):
    agent, session = unruly(idle_seconds=0.05), None
    for pause in (0, 0.04, 0.05, 0.051, 0.06, 0.1):
        await asyncio.sleep(pause)
        result = await agent.answer(f"say({pause})", session)
        assert result.response_text == str(pause)
        session = result.session_id


@pytest.mark.parametrize("ending", ["finish", "reset", "idle", "close"])
async def test_no_grandchild_outlives_its_session(unruly, ending):
    mode = "oneshot" if ending == "finish" else "live"
    agent, sleeper = unruly(mode, idle_seconds=0.1 if ending == "idle" else 600), Sleeper()
    code = f"say(subprocess.Popen({sleeper.command.split()}, start_new_session=True).pid)"
    results = await asyncio.gather(*(agent.answer(code) for _ in range(5)))
    assert len({result.response_text for result in results}) == 5
    if ending in ("reset", "close"):
        assert len(sleeper.processes()) == 5
    if ending == "reset":
        await asyncio.gather(*(agent.adapter.release(result.session_id) for result in results))
    elif ending == "close":
        await agent.adapter.close()
    elif ending == "idle":
        await until(lambda: not sleeper.processes())
    assert not sleeper.processes()


async def test_neither_silence_nor_waiting_for_a_person_is_a_timeout(unruly, monkeypatch):
    agent = unruly(timeout_ms=1_800_000)
    loop = asyncio.get_running_loop()
    clock = loop.time

    async def slowly(subject):
        monkeypatch.setattr(loop, "time", lambda: clock() + 660 + 7200)
        await asyncio.sleep(0.01)
        return ALLOW

    ask = {"subtype": "can_use_tool", "tool_name": "Bash", "tool_use_id": "1", "input": {}}
    code = f"{DELTA}\nwhile not os.path.exists('built'): time.sleep(0.01)\n"
    code += f"send(type='control_request', request_id='r', request={ask})\n"
    call = agent.start(code + "say('allow' in sys.stdin.readline())", decide=slowly)
    await until(lambda: agent.seen(TextDelta), call)
    monkeypatch.setattr(loop, "time", lambda: clock() + 660)
    await asyncio.sleep(0.01)
    (agent.directory / "built").touch()
    assert (await call).response_text == "True"


async def test_a_usage_limit_shows_its_reset_time_and_keeps_the_session(unruly):
    limit = {"status": "rejected", "resetsAt": 4_102_488_000}
    code = f"send(type='rate_limit_event', rate_limit_info={limit})\n"
    result = await unruly().turn(code + "say('Usage limit reached', is_error=True)", "known")
    assert (result.error_kind, result.session_id) == (ErrorKind.RATE_LIMIT, "known")
    assert "2100-01-01 12:00 UTC" in result.response_text


async def test_a_session_rejected_in_mid_call_is_lost(unruly):
    agent = unruly()
    session, process = await process_of(agent)
    result = await agent.turn("say('No conversation found', is_error=True)", session)
    assert (result.error_kind, result.session_id) == (ErrorKind.SESSION_LOST, None)
    assert not running(process)
