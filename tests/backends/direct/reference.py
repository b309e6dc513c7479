"""Holds a request to the vendor's API reference. Every request in this folder's tests meets it.

The SDKs generate their parameter types from that reference. Rules that types cannot carry, such
as a result for every call, are written out below.
"""

import collections.abc
import json
import re
import types
import typing
from functools import cache

import typing_extensions
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

_LISTS = (list, collections.abc.Iterable, collections.abc.Sequence)


@cache
def _fields(shape):
    hints = typing_extensions.get_type_hints(shape, include_extras=True)
    required = {name for name, hint in hints.items() if typing.get_origin(hint) is typing.Required}
    return hints, required


def fits(value, shape):
    """Strict: an unknown key does not fit."""
    origin, arguments = typing.get_origin(shape), typing.get_args(shape)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return fits(value, arguments[0])
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, each) for each in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin in _LISTS:
        return isinstance(value, list) and all(fits(each, arguments[0]) for each in value)
    if origin is dict:
        return isinstance(value, dict) and all(fits(v, arguments[1]) for v in value.values())
    if typing_extensions.is_typeddict(shape):
        hints, required = _fields(shape)
        return (
            isinstance(value, dict)
            and required <= value.keys() <= hints.keys()
            and all(fits(each, hints[name]) for name, each in value.items())
        )
    return shape is object or type(value) is shape


def check(dialect, body):
    {"anthropic": _anthropic, "chat": _chat, "responses": _responses}[dialect](body)


def _anthropic(body):
    assert fits(body, MessageCreateParamsStreaming), body
    assert json.dumps(body).count('"cache_control"') <= 4
    roles = [message["role"] for message in body["messages"]]
    assert roles == ["user", "assistant"] * (len(roles) // 2) + ["user"]
    calls = []
    for message in body["messages"]:
        blocks = message["content"]
        assert blocks
        assert all(block["text"].strip() for block in blocks if block["type"] == "text")
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        assert sorted(results) == sorted(calls)
        assert all(block["type"] == "tool_result" for block in blocks[: len(calls)])
        calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
        assert all(re.fullmatch(r"[\w-]+", call) for call in calls)


def _chat(body):
    assert fits(body, CompletionCreateParamsStreaming), body
    waiting = []
    for message in body["messages"]:
        if message["role"] == "tool":
            waiting.remove(message["tool_call_id"])
            continue
        assert not waiting
        for call in message.get("tool_calls", ()):
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
            waiting.append(call["id"])
    assert not waiting


def _responses(body):
    assert fits(body, ResponseCreateParamsStreaming), body
    assert body.get("model") and body["store"] is False
    waiting = []
    for item in body["input"]:
        if item["type"] == "function_call":
            assert isinstance(json.loads(item["arguments"]), dict)
            waiting.append(item["call_id"])
        elif item["type"] == "function_call_output":
            waiting.remove(item["call_id"])
        elif item.get("role") == "user":
            assert not waiting
    assert not waiting
