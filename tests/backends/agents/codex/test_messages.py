"""What the real Codex's default model says and asks while it goes on working."""

import asyncio
import json

import pytest

from backends.types import Access, Decision, Note, PermissionOption, Question, TextDelta
from tests.backends.harness import DENY, stop, until
from tests.standins.model import Call, Reply, follow

pytestmark = pytest.mark.slow

WARNING = "TOOL: send_message_to_user_async " + json.dumps({"message": "The tests are red."})
GREEN = Decision(PermissionOption.ALLOW, "Green, please")
DENY_WITH_REASON = Decision(PermissionOption.DENY, "Denied by bob: any", has_reason=True)
MEANWHILE = "I will wait to hear."


def asking(codex, meanwhile):
    """The model asks, does `meanwhile`, and repeats the reply when it has one."""

    def reply(request):
        if "ASK" not in request.prompt:
            return Reply(f"HEARD: {request.prompt}")
        return meanwhile if request.tool_results else follow(request)

    codex.model.reply = reply


def late(codex, decision):
    async def decide(question):
        await until(lambda: Note(MEANWHILE) in codex.seen(Note))
        return decision

    return decide


async def test_a_message_for_people_is_a_note_and_no_part_of_the_answer(harness):
    codex = harness("codex")
    result = await codex.answer(WARNING)
    assert codex.seen(Note) == [Note("The tests are red.")]
    assert "red" not in result.response_text


async def test_one_shot_puts_messages_and_questions_in_the_answer(harness):
    codex = harness("codex", "oneshot")
    assert (await codex.answer(WARNING)).response_text.startswith("The tests are red.\n\nDONE")
    assert (await codex.answer("ASK")).response_text.startswith("Which colour?\n- Red\n- Blue")


async def test_the_reply_to_a_question_joins_the_running_turn(harness):
    codex = harness("codex")
    asking(codex, Reply(calls=[Call("clock.sleep", {"duration_ms": 3_600_000})]))
    result = await codex.answer("ASK", access=Access.ASK, decide=GREEN)
    assert codex.asked == [Question("Which colour?", ("Red", "Blue"))]
    assert result.response_text == "HEARD: You asked: Which colour?\nThe answer: Green, please"
    assert result.raw_log.count('"method":"turn/started"') == 1


async def test_a_model_that_waits_hears_that_nobody_answered(harness):
    codex = harness("codex")
    asking(codex, Reply(calls=[Call("clock.sleep", {"duration_ms": 3_600_000})]))
    result = await codex.answer("ASK", decide=DENY)
    assert result.response_text.endswith(f"It was not answered. {DENY.text}")


async def test_a_reply_after_the_models_last_word_wakes_it(harness):
    codex = harness("codex")
    asking(codex, Reply(MEANWHILE))
    result = await codex.answer("ASK", decide=late(codex, GREEN))
    assert result.response_text == "HEARD: You asked: Which colour?\nThe answer: Green, please"


async def test_the_reason_for_a_denial_after_the_models_last_word_wakes_it(harness):
    codex = harness("codex")
    asking(codex, Reply(MEANWHILE))
    result = await codex.answer("ASK", decide=late(codex, DENY_WITH_REASON))
    assert result.response_text.startswith("HEARD: You asked: Which colour?")
    assert result.response_text.endswith(DENY_WITH_REASON.text)


async def test_a_last_word_is_not_held_back_or_repeated_for_a_question_that_nobody_answers(harness):
    codex = harness("codex")
    asking(codex, Reply(MEANWHILE))
    result = await codex.answer("ASK", decide=late(codex, DENY))
    assert result.response_text.startswith("The question was not answered")


async def test_stop_withdraws_a_question_that_outlasts_the_model(harness):
    codex, withdrawn = harness("codex"), asyncio.Event()
    asking(codex, Reply(MEANWHILE))

    async def never(question):
        try:
            await asyncio.Event().wait()
        finally:
            withdrawn.set()

    turn = codex.start("ASK", decide=never)
    await until(lambda: codex.asked and codex.seen(TextDelta), turn)
    await stop(turn)
    assert withdrawn.is_set()
    codex.model.reply = None
    assert (await codex.answer("PING-2", codex.session_id)).response_text == "ECHO-2"
