"""The choice between OpenAI's two APIs, and what only the Responses API does."""

import pytest

from backends import BackendAdapterConfig, BackendError, create_backend
from backends.direct.openai import factory
from backends.types import ErrorKind, Retrying
from tests.backends.direct.harness import only
from tests.backends.direct.scripted import answer, output_message, rejection, response


@pytest.mark.parametrize(
    ("setting", "base_url", "api"),
    [
        ("", "", "responses"),
        ("", "https://api.openai.com/v1/", "responses"),
        ("", "https://eu.api.openai.com/v1", "responses"),
        ("", "https://team.openai.azure.com/openai/v1/", "responses"),
        ("", "https://team.services.ai.azure.com/openai/v1", "responses"),
        ("", "https://team.services.ai.azure.com/models", "chat"),
        ("", "https://api.openai.com.example.org/v1", "chat"),
        ("", "http://localhost:11434/v1", "chat"),
        ("chat", "", "chat"),
        ("Responses", "http://localhost:11434/v1", "responses"),
    ],
)
def test_the_api_follows_the_server_unless_it_is_named(setting, base_url, api):
    assert factory.choose_api(setting, base_url) == api


async def test_an_unknown_api_stops_start_up_and_is_not_repeated():
    env = {"OPENAI_API_KEY": "dummy", "OPENAI_API": "hunter2"}
    with pytest.raises(BackendError, match="OPENAI_API must be responses or chat") as error:
        await create_backend("openai", BackendAdapterConfig(model="m", env=env)).validate()
    assert "hunter2" not in str(error.value)


@only("openai_responses")
async def test_a_session_moves_between_the_apis(agent):
    for vendor in ("openai_responses", "openai", "openai_responses"):
        agent.vendor = vendor
        agent.restart()
        assert not (await agent.say(f"WRITE: {len(agent.model.requests)}.txt")).is_error
    result = await agent.say("RECALL")
    assert result.response_text == 'SEEN: ["WRITE: 0.txt", "WRITE: 2.txt", "WRITE: 4.txt"]'
    assert [request.dialect for request in agent.model.requests[1:4]] == [
        "responses",
        "chat",
        "chat",
    ]


@only("openai_responses")
async def test_a_model_without_encrypted_reasoning_is_not_asked_for_it_again(agent, server):
    server.replies.append(rejection("Encrypted content is not supported with this model."))
    server.replies += [answer(agent, "Yes.")] * 3
    for model in ("plain", "plain", "reasoning"):
        assert (await agent.say("Go", model=model)).response_text == "Yes."
    assert ["include" in body for body in server.bodies] == [True, False, False, True]


@only("openai_responses")
async def test_a_refusal_is_quoted_and_cached_tokens_are_counted(agent, server):
    refusal = output_message("", content=[{"type": "refusal", "refusal": "Not that."}])
    usage = {"input_tokens": 90, "input_tokens_details": {"cached_tokens": 64}}
    server.replies.append(response(refusal, usage=usage))
    result = await agent.say("Go")
    assert (result.rejected, result.response_text) == (True, "The model refused. Not that.")
    assert (result.usage.prompt_tokens, result.usage.cached_tokens) == (90, 64)


@only("openai_responses")
@pytest.mark.parametrize("code", ["invalid_prompt", "image_parse_error", "context_length_exceeded"])
async def test_an_error_in_the_stream_about_the_request_is_not_retried(agent, server, code):
    error = {"code": code, "message": "It will not do."}
    server.replies += [[{"type": "error", **error}], response(ending="failed", error=error)]
    for _ in range(2):
        result = await agent.say("Go")
        assert result.rejected and "It will not do." in result.response_text
    assert len(server.bodies) == 2


@only("openai_responses")
async def test_a_rate_limit_in_the_stream_is_retried(agent, server):
    error = {"type": "error", "code": "rate_limit_exceeded", "message": "Slow down."}
    server.replies += [[error], answer(agent, "Yes.")]
    assert (await agent.say("Go")).response_text == "Yes."
    assert [event.kind for event in agent.saw(Retrying)] == [ErrorKind.RATE_LIMIT]


@only("openai_responses")
async def test_output_that_comes_only_at_the_end_or_only_as_deltas_is_read(agent, server):
    delta = {"type": "response.output_text.delta", "delta": "Half"}
    server.replies += [
        response(output=[output_message("Whole")]),
        [delta, *response(ending="incomplete", incomplete_details={"reason": "max_output_tokens"})],
    ]
    assert (await agent.say("Go")).response_text == "Whole"
    assert (await agent.say("Go")).response_text.startswith("Half\n\n*The answer was cut off")


@only("openai_responses")
async def test_commentary_before_the_answer_is_not_posted(agent, server):
    commentary = output_message("Let me think.", phase="commentary")
    server.replies.append(response(commentary, output_message("Yes.", phase="final_answer")))
    assert (await agent.say("Go")).response_text == "Yes."
