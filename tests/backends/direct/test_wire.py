"""Servers that behave in ways the stand-in model does not."""

import json
import socket
import time
from email.utils import formatdate

import pytest
from aiohttp import web

from backends.direct.http_errors import retry_after
from backends.types import ErrorKind, Retrying
from tests.backends.direct import reference
from tests.backends.direct.harness import only
from tests.backends.direct.scripted import (
    DROP,
    answer,
    chunk,
    message,
    output_message,
    rejection,
    response,
)


@pytest.mark.parametrize("ending", ["drop", "silence", "error"])
async def test_a_stream_that_breaks_off_is_retried_and_not_kept(agent, server, ending):
    error = {"error": {"type": "overloaded_error", "message": "Overloaded"}}
    failed = {"type": "response.failed", "response": error}
    event = agent.pick({"type": "error"} | error, error, failed)
    last = {"drop": [DROP], "silence": [], "error": [event]}
    server.replies += [answer(agent, "Half")[:-1] + last[ending], answer(agent, "Whole")]
    assert (await agent.say("Go")).response_text == "Whole"
    assert [event.kind for event in agent.saw(Retrying)] == [ErrorKind.UNAVAILABLE]
    assert "Half" not in agent.file.read_text()


async def test_usage_is_estimated_when_the_server_gives_none(agent, server):
    server.replies.append(answer(agent, "x" * 41))
    usage = (await agent.say("Go")).usage
    assert (usage.is_estimated, usage.completion_tokens, usage.cost_usd) == (True, 11, None)
    assert usage.prompt_tokens > 0


async def test_the_servers_count_brings_compaction_forward(agent, server):
    counted = {"choices": [], "usage": {"prompt_tokens": 127_000}}
    block = [{"type": "text", "text": "Long"}]
    first = agent.pick(
        message(block, input_tokens=127_000),
        [*answer(agent, "Long"), counted],
        response(output_message("Long"), usage={"input_tokens": 127_000}),
    )
    server.replies += [first, answer(agent, "The gist."), answer(agent, "Done")]
    await agent.say("One")
    assert (await agent.say("Two")).response_text == "Done"
    assert "The gist." in json.dumps(server.bodies[-1])


async def test_a_server_that_is_down_is_unavailable(agent):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # held, and never listened on
        agent.restart(f"http://127.0.0.1:{ours.getsockname()[1]}")
        result = await agent.say("Go")
    assert (result.error_kind, len(agent.saw(Retrying))) == (ErrorKind.UNAVAILABLE, 4)


async def test_what_is_not_the_api_points_at_the_address(agent, server):
    nonsense = agent.pick(
        {"type": "content_block_delta"}, {"choices": 3}, {"type": "response.completed"}
    )
    server.replies += [web.Response(text="<html>", content_type="text/html"), [nonsense]]
    for _ in range(2):
        result = await agent.say("Go")
        assert result.error_kind is ErrorKind.FAILED
        assert f"{agent.prefix}_BASE_URL" in result.response_text


async def test_a_server_needs_no_key_and_gets_none_of_the_daemons(agent, server, monkeypatch):
    prefix = agent.prefix
    monkeypatch.setenv(f"{prefix}_API_KEY", "hunter2")
    env = {f"{prefix}_BASE_URL": server.url, "OPENAI_API": agent.pick("", "chat", "responses")}
    agent.restart(env=env, model="local")
    await agent.backend.validate()
    server.replies.append(answer(agent, "Hello"))
    assert (await agent.say("Go")).response_text == "Hello"
    assert "Authorization" not in server.headers[0]
    assert "hunter2" not in str(server.headers[0])


@only("openai")
async def test_a_server_that_rejects_the_usage_option_is_not_asked_again(agent, server):
    unknown = web.json_response({"detail": "Unknown field: stream_options"}, status=422)
    server.replies += [unknown, answer(agent, "One"), answer(agent, "Two")]
    assert [(await agent.say("Go")).response_text for _ in range(2)] == ["One", "Two"]
    assert ["stream_options" in body for body in server.bodies] == [True, False, False]


@only("openai")
@pytest.mark.parametrize(
    "marks",
    [
        [{"index": 0, "id": "a"}, {"index": 0}, {"index": 1, "id": "b"}],
        [{"index": 0, "id": "a"}, {"index": 0, "id": "a"}, {"index": 0, "id": "b"}],
        [{"index": 0, "id": "a"}, {"index": 0, "id": ""}, {"index": 1, "id": "a"}],
        [{}, {}, {}],
    ],
)
async def test_calls_are_told_apart_however_the_server_marks_them(agent, server, marks):
    functions = [
        {"name": "write", "arguments": '{"file_path": "a",'},
        {"arguments": '"content": "x"}'},
        {"name": "write", "arguments": {"file_path": "b", "content": "x"}},
    ]
    calls = [chunk(tool_calls=[m | {"function": f}]) for m, f in zip(marks, functions, strict=True)]
    server.replies += [[*calls, chunk("stop")], answer(agent, "Done")]
    await agent.say("Go")
    assert sorted(path.name for path in agent.directory.iterdir()) == ["a", "b"]
    assert len({call.id for call in agent.asked}) == 2
    reference.check("chat", server.bodies[-1])


@only("openai")
async def test_reasoning_goes_back_beside_its_calls(agent, server):
    call = {"index": 0, "id": "a", "function": {"name": "read", "arguments": "{}"}}
    first = [chunk(reasoning_content="Hm."), chunk("tool_calls", tool_calls=[call])]
    server.replies += [first, answer(agent, "Done")]
    assert (await agent.say("Go")).response_text == "Done"
    assert server.bodies[-1]["messages"][2]["reasoning_content"] == "Hm."


@only("openai")
async def test_a_refusal_is_quoted_and_cached_tokens_are_counted(agent, server):
    usage = {"prompt_tokens": 90, "prompt_tokens_details": {"cached_tokens": 64}}
    server.replies.append([chunk("stop", refusal="Not that."), {"choices": [], "usage": usage}])
    result = await agent.say("Go")
    assert (result.is_error, result.response_text) == (True, "The model refused. Not that.")
    assert (result.usage.prompt_tokens, result.usage.cached_tokens) == (90, 64)


@only("anthropic")
async def test_thinking_goes_back_signed_and_is_not_shown(agent, server):
    thinking = [
        {"type": "thinking", "thinking": ""},
        {"type": "thinking_delta", "thinking": "Hm."},
        {"type": "signature_delta", "signature": "c2ln"},
    ]
    redacted = {"type": "redacted_thinking", "data": "b3BhcXVl"}
    call = {"type": "tool_use", "id": "toolu_1", "name": "read", "input": {}}
    server.replies += [
        message(thinking, [redacted], [call], stop="tool_use"),
        answer(agent, "Done"),
    ]
    await agent.say("Go")
    signed = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
    assert server.bodies[-1]["messages"][1]["content"] == [signed, redacted, call]
    assert "Hm." not in repr(agent.events)
    reference.check("anthropic", server.bodies[-1])


@only("anthropic")
async def test_the_prompt_is_marked_for_caching_and_counted_whole(agent, server):
    counts = {"input_tokens": 3, "cache_read_input_tokens": 80, "cache_creation_input_tokens": 20}
    server.replies.append(message(**counts))
    usage = (await agent.say("Go")).usage
    assert (usage.prompt_tokens, usage.cached_tokens, usage.completion_tokens) == (103, 80, 7)
    [body] = server.bodies
    for block in (body["system"][-1], body["messages"][-1]["content"][-1]):
        assert block["cache_control"] == {"type": "ephemeral"}


async def test_the_server_has_the_last_word_on_trying_again(agent, server):
    server.replies += [
        rejection("Not now.", 400, **{"x-should-retry": "true"}),
        rejection("Not ever.", 503, **{"x-should-retry": "false"}),
    ]
    result = await agent.say("Go")
    assert "Not ever." in result.response_text
    assert (result.error_kind, len(server.bodies)) == (ErrorKind.UNAVAILABLE, 2)


def test_retry_after_in_each_of_its_forms():
    assert retry_after({"retry-after-ms": "1500", "retry-after": "2"}) == 1.5
    assert retry_after({"retry-after": "30"}) == 30
    assert 3000 < retry_after({"retry-after": formatdate(time.time() + 3600, usegmt=True)}) <= 3600
    for nonsense in ("", "soon", "-1", "nan", "inf"):
        assert retry_after({"retry-after": nonsense}) is None
