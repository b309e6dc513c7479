"""Nothing that enters a session can make all of its later turns fail."""

import json

import pytest

from backends.types import Attachment, ContextFill, ErrorKind, Note, TextDelta
from tests.backends.direct.harness import conversation, only, summarising
from tests.backends.direct.scripted import answer, chunk, message, output_message, response
from tests.backends.tools.person import PNG
from tests.standins.script import Call, Reply

TOO_LONG = Reply(status=400, error={"message": "prompt is too long"})


def written(request):
    return json.dumps(conversation(request.body))


def hold_to(agent, characters):
    """Give the model a context of this size, whatever the backend has been told."""

    def reply(request):
        if len(written(request)) > characters:
            return TOO_LONG
        return Reply("The gist.") if summarising(request) else None

    agent.model.reply = reply


def begin_by_reading(agent, name):
    call, later = Reply(calls=[Call("read", {"file_path": name})]), agent.model.reply
    agent.model.reply = lambda request: later(request) if agent.asked else call


@pytest.mark.parametrize("context_tokens", [4_000, 128_000])
async def test_a_message_larger_than_the_context_leaves_the_history_alone(agent, context_tokens):
    agent.restart(context_tokens=context_tokens)
    hold_to(agent, 16_000)
    await agent.say("PING-1")
    before = agent.file.read_bytes()
    result = await agent.say("word " * 20_000)
    assert result.rejected and "does not fit the model's context" in result.response_text
    assert agent.file.read_bytes() == before
    if context_tokens == 4_000:  # known to be hopeless, so no summary is paid for
        assert not any(map(summarising, agent.model.requests))
    assert (await agent.say("RECALL")).response_text == 'SEEN: ["PING-1"]'


async def test_a_long_session_moves_to_a_model_with_a_far_smaller_context(agent):
    for _ in range(10):
        await agent.say("word " * 4_000 + "PING-1")
    hold_to(agent, 8_000)
    assert (await agent.say("PING-2")).response_text == "ECHO-2"
    assert "The gist." in written(agent.sent)


async def test_a_tool_result_larger_than_the_context_is_summarised(agent):
    (agent.directory / "a").write_text("word word\n" * 2_000)
    hold_to(agent, 8_000)
    begin_by_reading(agent, "a")
    assert (await agent.say("PING-1")).response_text == "ECHO-1"
    assert "The gist." in written(agent.sent)


async def test_a_rejected_tool_result_is_left_out_and_the_turn_goes_on(agent):
    (agent.directory / "a").write_text("poison")
    agent.model.reply = lambda request: Reply(status=400) if "poison" in written(request) else None
    result = await agent.say("READ: a")
    assert not result.is_error and "left out" in result.response_text
    assert ["left out" in note.text for note in agent.saw(Note)] == [True]
    assert "poison" not in agent.file.read_text()


@pytest.mark.parametrize("how", ["the model refuses", "the server rejects the call"])
async def test_a_turn_that_is_refused_after_a_call_leaves_a_session_that_goes_on(agent, how):
    refusal = Reply(stop=agent.pick("refusal", "content_filter", "content_filter"))
    failure = refusal if how == "the model refuses" else Reply(status=400)
    agent.model.reply = lambda request: failure if "poison" in written(request) else None
    (agent.directory / "poison").write_text("poison")
    begin_by_reading(agent, "poison")
    result = await agent.say("PING-1")
    assert result.rejected and "left out" in result.response_text
    assert (await agent.say("RECALL")).response_text == 'SEEN: ["PING-1"]'


async def test_a_bad_message_that_an_outage_left_unanswered_is_left_out_later(agent):
    await agent.say("PING-1")
    agent.script(Reply(status=401))
    assert not (await agent.say("poison")).rejected
    agent.model.reply = lambda request: Reply(status=400) if "poison" in written(request) else None
    assert (await agent.say("RECALL")).response_text == 'SEEN: ["PING-1"]'
    assert len(agent.saw(Note)) == 1


async def test_a_refusal_takes_the_unanswered_messages_before_it_out_too(agent):
    agent.script(Reply(status=401))
    await agent.say("poison")
    refusal = Reply(stop=agent.pick("refusal", "content_filter", "content_filter"))
    agent.model.reply = lambda request: refusal if "poison" in written(request) else None
    assert (await agent.say("PING-1")).rejected
    assert (await agent.say("PING-2")).response_text == "ECHO-2"


@pytest.mark.parametrize(
    ("status", "complaint"),
    [
        (500, "image input is not supported - hint: you may need to provide the mmproj"),
        (404, "No endpoints found that support image input"),
        (413, "Request exceeds the maximum size"),
    ],
)
async def test_an_image_is_left_out_however_the_server_objects(agent, status, complaint):
    (agent.home / "a.png").write_bytes(PNG)
    objection = Reply(status=status, error={"message": complaint})
    agent.model.reply = lambda request: objection if request.images else None
    result = await agent.say("PING-1", attachments=(Attachment(agent.home / "a.png", "image/png"),))
    assert result.response_text == "ECHO-1"
    assert ["image" in note.text for note in agent.saw(Note)] == [True]


async def test_a_message_that_moderation_flags_is_rejected(agent):
    agent.script(Reply(status=403, error={"message": "Your input was flagged for violence."}))
    result = await agent.say("PING-1")
    assert (result.rejected, result.error_kind) == (True, ErrorKind.FAILED)
    assert (await agent.say("RECALL")).response_text == "SEEN: []"


def filled(agent, text):
    """A reply that ends where a context of 4,000 tokens does."""
    usage = {"prompt_tokens": 3_993, "completion_tokens": 7}
    return agent.pick(
        message([{"type": "text", "text": text}], stop="max_tokens", input_tokens=3_993),
        [chunk("length", content=text), {"choices": [], "usage": usage}],
        response(
            output_message(text),
            ending="incomplete",
            usage={"input_tokens": 3_993, "output_tokens": 7},
        ),
    )


async def test_a_reply_that_fills_the_context_is_asked_for_again_after_a_summary(agent, server):
    agent.restart(server.url, context_tokens=4_000)
    server.replies += [answer(agent, "word " * 1_200), filled(agent, "Half")]
    server.replies += [answer(agent, "The gist."), answer(agent, "Whole")]
    await agent.say("One")
    assert (await agent.say("Two")).response_text == "Whole"
    assert "The gist." in json.dumps(server.bodies[-1])


async def test_a_full_context_that_no_summary_can_help_is_called_that(agent, server):
    agent.restart(server.url, context_tokens=4_000)
    server.replies += [filled(agent, ""), filled(agent, "Half")]
    unanswered, answered = await agent.say("One"), await agent.say("Two")
    assert unanswered.rejected and "context" in unanswered.response_text
    assert answered.response_text.startswith("Half") and "context" in answered.response_text
    assert "output limit" not in unanswered.response_text + answered.response_text


@only("anthropic")
async def test_a_server_may_say_itself_that_the_context_is_full(agent, server):
    text = [{"type": "text", "text": "Half"}]
    server.replies.append(message(text, stop="model_context_window_exceeded"))
    assert "context" in (await agent.say("Go")).response_text


async def test_compacting_on_request_summarises_all_and_empties_the_context(agent):
    await agent.say("word " * 2_000 + "WRITE: a.txt")
    full = (await agent.say("PING-1")).context
    agent.events.clear()
    agent.script(Reply("<think>Hm.</think>The gist."))
    result = await agent.say("PING-2", compact=True)
    assert not result.is_error and not agent.saw(TextDelta)
    assert "ECHO-1" in agent.sent.prompt and "PING-2" not in agent.sent.prompt
    assert result.context.tokens < full.tokens / 4 and result.usage.total_tokens == 110
    assert (await agent.say("RECALL")).response_text == "SEEN: []"
    assert agent.sent.user_texts[0].endswith("\nThe gist.")


@pytest.mark.parametrize("summary", [Reply(), Reply(status=400), Reply(status=401)])
async def test_compacting_on_request_keeps_the_history_if_no_summary_comes(agent, summary):
    await agent.say("PING-1")
    before = agent.file.read_bytes()
    agent.script(summary)
    assert (await agent.say("", compact=True)).is_error
    assert agent.file.read_bytes() == before


async def test_an_empty_session_needs_no_summary(agent):
    assert not (await agent.say("", compact=True)).is_error
    assert not agent.model.requests


async def test_the_fill_is_the_servers_count(agent, server):
    usage = {"prompt_tokens": 5_000, "completion_tokens": 7}
    server.replies.append(
        agent.pick(
            message([{"type": "text", "text": "Yes."}], input_tokens=5_000),
            [chunk("stop", content="Yes."), {"choices": [], "usage": usage}],
            response(output_message("Yes."), usage={"input_tokens": 5_000, "output_tokens": 7}),
        )
    )
    assert (await agent.say("Go")).context == ContextFill(5_007, 128_000)
