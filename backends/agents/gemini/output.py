"""Reads what Gemini prints in one-shot mode: one JSON object, at the very end."""

from __future__ import annotations

import re
from collections.abc import Iterator

from backends.answer import compose_answer
from backends.cli.acp.signals import retrying
from backends.cli.records import Json, json_records
from backends.cli.spec import Output
from backends.errors import error_result
from backends.types import BackendEventResult, ContextFill, ErrorKind, Retrying, Usage


def parse(output: Output) -> BackendEventResult:
    if "Error resuming session" in output.stderr:
        return error_result(output.stderr, ErrorKind.SESSION_LOST)
    record = _final_record(output)
    if record is None:
        return error_result(output.stderr or "Gemini printed no answer.")
    session_id = record.get("session_id")
    if error := record.get("error"):
        code = error.get("code")
        status = code if isinstance(code, int) else None
        message = str(error.get("message") or error)
        return error_result(message, session_id=session_id, status=status)

    # It prints only what follows the last tool call. The rest is in its record of the session.
    messages = json_records(output.transcript)
    passages = [*_text_before_tool_calls(messages), record["response"] or ""]
    return BackendEventResult(
        compose_answer(passages),
        session_id,
        usage=_usage(record.get("stats") or {}),
        context=_context_fill(messages),
    )


def stderr_events(line: str) -> Iterator[Retrying]:
    if re.match(r"Attempt \d+ failed", line) and "Max attempts" not in line:
        yield retrying(line)


def _final_record(output: Output) -> Json | None:
    records = output.records or json_records(output.stderr)  # an API error is printed there
    for record in reversed(records):
        if "response" in record or "error" in record:
            return record
    return None


def _text_before_tool_calls(messages: list[Json]) -> list[str]:
    contents = [message.get("content") for message in messages if message.get("toolCalls")]
    return [content for content in contents if isinstance(content, str)]


def _context_fill(messages: list[Json]) -> ContextFill | None:
    if not messages:
        return None
    counts = messages[-1].get("tokens") or {}
    return ContextFill(counts["total"]) if counts.get("total") else None


def _usage(stats: Json) -> Usage | None:
    """The tokens of every model together, under the name of the one that used the most."""
    models = stats.get("models")
    if not models:
        return None

    def total(counter: str) -> int:
        return sum(model["tokens"].get(counter, 0) for model in models.values())

    return Usage(
        prompt_tokens=total("prompt"),
        completion_tokens=total("candidates") + total("thoughts"),
        cached_tokens=total("cached"),
        model=max(models, key=lambda name: models[name]["tokens"].get("total", 0)),
    )
