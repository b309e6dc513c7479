"""The direct backends on llama.cpp. Its model is small, so little is asked of what it says."""

from contextlib import asynccontextmanager

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from backends.direct.loop import CONTEXT_FULL_NOTE
from backends.types import Attachment, ErrorKind, Note, Retrying, TextDelta
from tests.backends.direct.harness import conversation, only
from tests.backends.tools.person import PNG
from tests.llama import ENDLESS, llama_server

pytestmark = pytest.mark.slow

QUESTION = "What is the capital of France?"


@pytest.fixture
async def llama(agent):
    async with llama_server() as server:
        agent.restart(server.url)
        yield server


async def test_it_answers_and_resumes_after_a_restart(agent, llama):
    first = await agent.say(QUESTION)
    assert "Paris" in first.response_text
    streamed = "".join(delta.text for delta in agent.saw(TextDelta))
    assert streamed and first.response_text.startswith(streamed)
    assert not first.usage.is_estimated

    agent.restart(llama.url)
    second = await agent.say("And of Italy?")
    # The server knew the first turn again, token for token.
    assert second.usage.cached_tokens >= first.usage.prompt_tokens
    assert second.context.tokens > first.context.tokens


def require_a_read(agent, body, name):
    """The model calls no tool by itself. With this, the server's grammar leaves it no choice."""
    [tool] = [each for each in body["tools"] if each.get("function", each)["name"] == "read"]
    schema = tool.get("input_schema") or tool.get("function", tool)["parameters"]
    schema["properties"] = {"file_path": {"type": "string", "enum": [name]}}
    body["tools"] = [tool]
    body["tool_choice"] = agent.pick({"type": "any"}, "required", "required")
    opening = {"role": "assistant", "content": "<tool_call>"}
    conversation(body).append(agent.pick(opening, opening, {"type": "message", **opening}))


@asynccontextmanager
async def pass_through(url, change):
    """Gives its own address. `change` edits each request's body in place."""

    async def relay(request):
        body = await request.json()
        change(body)
        async with aiohttp.request("POST", url + request.path, json=body) as reply:
            data = await reply.read()
            return web.Response(body=data, status=reply.status, content_type=reply.content_type)

    app = web.Application()
    app.router.add_post("/{path:.*}", relay)
    async with TestServer(app) as server:
        yield f"http://127.0.0.1:{server.port}"


async def test_a_call_is_run_and_the_server_takes_its_result(agent, llama):
    (agent.directory / "notes.txt").write_text("The cake is ready.")
    bodies = []

    def change(body):
        if bodies:
            del body["tools"]  # or the model would repeat its call without end
        else:
            require_a_read(agent, body, "notes.txt")
        bodies.append(body)

    async with pass_through(llama.url, change) as url:
        agent.restart(url, max_turns=2)
        result = await agent.say("Read the file notes.txt")
    assert not result.is_error, result.raw_log
    assert [call.paths for call in agent.asked] == [("notes.txt",)]
    assert len(bodies) == 2 and "The cake is ready." in str(bodies[1])


async def test_a_message_that_overflows_the_context_costs_the_session_nothing(agent, llama):
    await agent.say(QUESTION)
    before = agent.file.read_bytes()
    result = await agent.say("word " * 3_000)
    assert result.rejected and "does not fit the model's context" in result.response_text
    assert agent.file.read_bytes() == before
    assert not (await agent.say("And of Italy?")).is_error


async def test_an_image_that_the_model_cannot_see_is_left_out_with_a_note(agent, llama):
    (agent.home / "a.png").write_bytes(PNG)
    result = await agent.say(QUESTION, attachments=(Attachment(agent.home / "a.png", "image/png"),))
    assert not result.is_error, result.raw_log
    assert ["image" in note.text for note in agent.saw(Note)] == [True]


# Through the Responses API, llama.cpp reports such a reply as complete.
@only("anthropic", "openai")
async def test_a_reply_that_fills_the_context_is_not_called_an_output_limit(agent):
    async with llama_server(ENDLESS, context=256) as server:
        agent.restart(server.url)
        result = await agent.say("word " * 40 + QUESTION)
    assert result.response_text.endswith(CONTEXT_FULL_NOTE), result.raw_log


async def test_a_server_killed_in_mid_stream_is_unavailable_and_the_session_goes_on(agent):
    async def kill_at_the_first_word(event):
        agent.events.append(event)
        if isinstance(event, TextDelta):
            server.kill()

    async with llama_server(ENDLESS) as server:
        agent.restart(server.url)
        agent.on_event = kill_at_the_first_word
        result = await agent.say(QUESTION)
        del agent.on_event
    assert result.error_kind is ErrorKind.UNAVAILABLE
    assert agent.saw(TextDelta) and agent.saw(Retrying)
    assert '"assistant"' not in agent.file.read_text()

    async with llama_server() as server:
        agent.restart(server.url)
        again = await agent.say(QUESTION)
    assert (again.is_error, again.session_id) == (False, result.session_id)
