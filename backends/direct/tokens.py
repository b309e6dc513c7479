"""Guessing how many tokens a history takes, where the server has not counted them."""

from __future__ import annotations

import json
from collections.abc import Sequence
from math import ceil

from backends.direct.entries import Assistant, Entry, User
from backends.direct.model import Query
from backends.toolbox import ToolListing
from backends.types import Usage

USUAL_CHARS_PER_TOKEN = 4  # in English prose
_DENSE_CHARS_PER_TOKEN = 3  # in code
_TOKENS_PER_ENTRY = 4  # for its role and its framing
_TOKENS_PER_IMAGE = 1_600


def guess_tokens(entry: Entry) -> int:
    """Guesses on the high side: code is denser than prose, and other scripts are denser still."""
    extra_bytes = len(entry.text.encode(errors="replace")) - len(entry.text)
    tokens = _TOKENS_PER_ENTRY + (_characters(entry) + extra_bytes) // _DENSE_CHARS_PER_TOKEN
    if not isinstance(entry, Assistant):
        tokens += len(entry.images) * _TOKENS_PER_IMAGE
    return tokens


def guess_total_tokens(entries: Sequence[Entry]) -> int:
    return sum(guess_tokens(entry) for entry in entries)


def guess_text_tokens(text: str) -> int:
    return guess_tokens(User(text))


def guess_tool_tokens(tool: ToolListing) -> int:
    return guess_text_tokens(_tool_text(tool))


def low_estimate(guessed_tokens: int) -> int:
    """Returns what a guess would come to if the text were all prose."""
    return guessed_tokens * _DENSE_CHARS_PER_TOKEN // USUAL_CHARS_PER_TOKEN


def context_size(query: Query, entries: Sequence[Entry]) -> int:
    """Returns the server's last count, where there is one, plus a guess for what came after."""
    only_guessed = guess_text_tokens(query.system) + sum(map(guess_tool_tokens, _team_tools(query)))
    partly_counted = only_guessed
    for entry in entries:
        guess = guess_tokens(entry)
        only_guessed += guess
        if isinstance(entry, Assistant) and entry.context_tokens:
            partly_counted = entry.context_tokens
        else:
            partly_counted += guess
    # Some servers count only what they had not cached, or what they did not drop.
    return max(partly_counted, low_estimate(only_guessed))


def estimate_usage(query: Query, reply: Assistant) -> Usage:
    """Stands in for the usage of a request when the server reports none."""
    sent = len(query.system) + sum(_characters(entry) for entry in query.entries)
    sent += sum(len(_tool_text(tool)) for tool in _team_tools(query))
    return Usage(
        prompt_tokens=ceil(sent / USUAL_CHARS_PER_TOKEN),
        completion_tokens=ceil(_characters(reply) / USUAL_CHARS_PER_TOKEN),
        is_estimated=True,
    )


def _team_tools(query: Query) -> list[ToolListing]:
    """Returns the only tools that are worth counting. Our own are few and short."""
    return [tool for tool in query.tools if tool.name in query.team_tools]


def _tool_text(tool: ToolListing) -> str:
    return tool.name + tool.description + json.dumps(tool.schema)


def _characters(entry: Entry) -> int:
    if isinstance(entry, Assistant):
        return len(entry.text) + sum(len(tool_call.arguments) for tool_call in entry.calls)
    return len(entry.text)
