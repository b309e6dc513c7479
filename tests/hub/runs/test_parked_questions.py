"""With the real host: an answer reaches an agent that was ended while it waited for it."""

from tests.hub.harness.chat import thread_of
from tests.hub.harness.seams import Question


async def test_the_next_run_reads_the_answer(hub, chat, agent):
    await hub.start(session_scope="thread", max_concurrent_turns=1)
    agent.wants = [Question("Which colour?")]
    thread = thread_of(await chat.say("first"))
    await chat.say("second")
    agent.wants = []
    await chat.say("blue", place=thread)
    assert "You asked: Which colour?\nThe answer: blue" in agent.prompt
    assert agent.requests[-1].session_id == "session-1"
    assert chat.texts(thread)[-1] == "Done: first"
