"""Reasoning, and whatever else a server sends that we do not understand, goes back unchanged."""

import json

import pytest

from tests.backends.direct import reference
from tests.backends.direct.harness import VENDORS, conversation, only
from tests.backends.direct.scripted import (
    answer,
    chunk,
    message,
    output_message,
    rejection,
    response,
)

SIGNATURE = "c2lnbmVk"
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": SIGNATURE}
FUNCTION = {"name": "read", "arguments": "{}"}
FUNCTION_CALL = {"type": "function_call", "id": "fc_1", "call_id": "a", **FUNCTION}
TOOL_USE = {"type": "tool_use", "id": "a", "name": "read", "input": {}}
THINKING = {"type": "thinking", "thinking": "Hm.", "signature": SIGNATURE}


def signed_call(agent):
    call = {"index": 0, "id": "a", "function": FUNCTION, "extra_content": {"signature": SIGNATURE}}
    return agent.pick(
        message([THINKING], [TOOL_USE], stop="tool_use"),
        [chunk("tool_calls", tool_calls=[call])],
        response(REASONING, FUNCTION_CALL),
    )


def signed(bodies):
    return [SIGNATURE in json.dumps(body) for body in bodies]


async def test_reasoning_outlasts_a_restart_and_goes_to_no_other_api(agent, server):
    server.replies += [signed_call(agent), answer(agent, "Done")]
    await agent.say("Go")
    own = agent.vendor
    for vendor in (*VENDORS, own):
        agent.vendor = vendor
        agent.restart(server.url)
        server.replies.append(answer(agent, "Yes."))
        assert (await agent.say("Again")).response_text == "Yes."
        assert signed(server.bodies[-1:]) == [vendor == own]


@pytest.mark.parametrize(
    ("status", "complaint"),
    [
        (400, "messages.1.content.0: Invalid `signature` in `thinking` block."),
        (400, "The encrypted content c2 could not be verified."),
        (404, "Item with id 'rs_1' not found. Items are not persisted when `store` is false."),
    ],
)
async def test_refused_reasoning_is_dropped_and_the_session_goes_on(
    agent, server, status, complaint
):
    server.replies += [signed_call(agent), answer(agent, "Done")]
    await agent.say("Go", effort="high")
    server.replies += [rejection(complaint, status), answer(agent, "Two"), answer(agent, "Three")]
    for text in ("Two", "Three"):
        assert (await agent.say("Again", effort="high")).response_text == text
    assert signed(server.bodies) == [False, True, True, False, False]
    first, last = server.bodies[0], server.bodies[-1]
    assert last.keys() == first.keys() and last.get("thinking") == first.get("thinking")


async def test_reasoning_is_kept_when_it_was_not_the_cause(agent, server):
    server.replies += [signed_call(agent), answer(agent, "Done")]
    await agent.say("Go")
    before = agent.file.read_bytes()
    server.replies += [rejection("No."), rejection("No.")]
    assert (await agent.say("Again")).rejected
    assert agent.file.read_bytes() == before


async def test_the_first_history_format_is_only_added_to(agent, server):
    server.replies += [signed_call(agent), answer(agent, "Done")]
    await agent.say("Go")
    header, _, assistant, *_ = map(json.loads, agent.file.read_text().splitlines())
    assert header["version"] == 1
    # Its first reader ignores an unknown field of an entry, but not one of a call.
    assert assistant["calls"] == [{"id": "a", **FUNCTION}]


@only("openai")
async def test_a_chat_servers_own_fields_are_merged_from_their_deltas(agent, server):
    def detail(**fields):
        return {"type": "reasoning.text", "format": "vendor-v1", "index": 0} | fields

    sealed = [{"type": "reasoning.encrypted", "index": 0, "data": data} for data in ("AA", "BB")]
    extra = {"extra_content": {"google": {"thought_signature": SIGNATURE}}}
    calls = [
        {"index": 0, "id": "a", "function": {"name": "read", "arguments": "{"}, **extra},
        {"index": 1, "id": "b", "function": FUNCTION},
        {"index": 0, "function": {"arguments": "}"}, **extra},
    ]
    first = [
        chunk(role="assistant", reasoning="ha", reasoning_details=[detail(text="ha")], unset=None),
        chunk(role="assistant", reasoning="ha", reasoning_details=[detail(text="ha")]),
        chunk(reasoning=None, reasoning_details=[detail(signature="c2ln")]),
        chunk(reasoning_details=[detail(index=1, text="Next."), *sealed]),
        chunk("tool_calls", tool_calls=calls),
    ]
    server.replies += [first, answer(agent, "Done")]
    await agent.say("Go")
    assert server.bodies[-1]["messages"][2] == {
        "role": "assistant",
        "content": "",
        "reasoning": "haha",
        "reasoning_details": [
            detail(text="haha", signature="c2ln"),
            detail(index=1, text="Next."),
            *sealed,
        ],
        "tool_calls": [
            {"type": "function", "id": "a", "function": FUNCTION, **extra},
            {"type": "function", "id": "b", "function": FUNCTION},
        ],
    }


@only("anthropic")
async def test_unknown_blocks_go_back_in_their_places(agent, server):
    search = {"type": "server_tool_use", "id": "s", "name": "search", "input": {}}
    query = [{"type": "input_json_delta", "partial_json": piece} for piece in ('{"q"', ": 1}")]
    memo = [{"type": "memo", "body": "a"}, {"type": "memo_delta", "body": "b"}]
    cited = [
        {"type": "text", "text": "So."},
        {"type": "citations_delta", "citation": {"url": "u"}},
    ]
    blank = [{"type": "text", "text": ""}]
    call = TOOL_USE | {"caller": {"type": "direct"}}
    blocks = [cited, [search, *query], [THINKING], blank, memo, [call]]
    server.replies += [message(*blocks, stop="tool_use"), answer(agent, "Done")]
    await agent.say("Go")
    assert server.bodies[-1]["messages"][1]["content"] == [
        {"type": "text", "text": "So.", "citations": [{"url": "u"}]},
        search | {"input": {"q": 1}},
        THINKING,
        {"type": "memo", "body": "ab"},
        call,
    ]


@only("openai_responses")
async def test_output_items_go_back_in_their_places(agent, server):
    items = [REASONING, output_message("Looking.", phase="commentary"), FUNCTION_CALL]
    unknown = {"type": "memo", "id": "m_1", "body": "a"}
    server.replies += [response(*items), response(unknown, output_message("Done"))]
    await agent.say("Go")
    assert conversation(server.bodies[-1])[1:-1] == items
    assert server.bodies[0]["include"] == ["reasoning.encrypted_content"]
    reference.check("responses", server.bodies[-1])
    server.replies.append(answer(agent, "Yes."))
    await agent.say("Again")
    assert conversation(server.bodies[-1])[-3:-1] == [unknown, output_message("Done")]


@only("openai_responses")
async def test_a_call_beside_reasoning_goes_back_as_it_was_mended(agent, server):
    broken = FUNCTION_CALL | {"arguments": '{"file_pa'}
    server.replies += [*[response(REASONING, broken)] * 2, answer(agent, "Done")]
    await agent.say("Go")
    reference.check("responses", server.bodies[-1])
    assert len({item.get("call_id") for item in conversation(server.bodies[-1])} - {None}) == 2


@only("anthropic")
async def test_it_thinks_only_when_an_effort_is_set(agent):
    await agent.say("PING-1", effort="high")
    await agent.say("PING-2")
    sent = [request.body.get("thinking") for request in agent.model.requests]
    assert sent == [{"type": "adaptive"}, None]


@only("anthropic")
async def test_a_mistyped_effort_is_reported_and_not_dropped(agent, server):
    server.replies.append(rejection("output_config.effort: Input should be 'low' or 'high'"))
    assert "should be 'low'" in (await agent.say("Go", effort="hihg")).response_text


@only("anthropic")
async def test_a_complaint_that_only_mentions_adaptive_thinking_changes_nothing(agent, server):
    server.replies += [
        rejection("Blocked: 'adaptive malware'"),
        rejection("Use adaptive thinking."),
    ]
    assert (await agent.say("Go", effort="high")).rejected
    server.replies.append(answer(agent, "Yes."))
    await agent.say("Go", effort="high")
    assert server.bodies[-1]["thinking"] == {"type": "adaptive"}


@only("anthropic")
async def test_an_older_model_thinks_on_a_budget_or_not_at_all(agent, server):
    server.replies += [
        rejection("adaptive thinking is not supported on this model"),
        rejection("This model does not support the effort parameter."),
        answer(agent, "Yes."),
        rejection("thinking: Extra inputs are not permitted"),
        *[answer(agent, "Yes.")] * 3,
    ]
    for model in ("old", "old", "old", "new"):
        assert (await agent.say("Go", effort="high", model=model)).response_text == "Yes."
    kinds = [body.get("thinking", {}).get("type") for body in server.bodies]
    assert kinds == ["adaptive", "enabled", "enabled", "enabled", None, None, "adaptive"]
    budgeted = server.bodies[2]
    assert 1024 <= budgeted["thinking"]["budget_tokens"] < budgeted["max_tokens"]
    assert "output_config" not in budgeted
    reference.check("anthropic", budgeted)
