"""qwen-code, as the `acp` backend meets it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from backends.cli.acp.dialect import AcpDialect
from backends.cli.acp.signals import Notice, RequestUsage, Signal
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.text import paragraphs
from backends.types import Access, Question, Usage

NAME = "qwen-code"
_NO_SUBAGENTS = "Do the work yourself: the `agent` tool is refused here."
_IN_THE_FOREGROUND = (
    "Always call the `agent` tool with `run_in_background` false. "
    "Nobody hears what you write once your turn has ended."
)


def dialect(plain: AcpDialect) -> AcpDialect:
    return replace(
        plain,
        preamble=lambda context: paragraphs(plain.preamble(context), _about_subagents(context)),
        signals=_signals,
        refuses=_refuses,
        questions=_questions,
        subagent_task=_subagent_task,
        made_by=_made_by,
    )


def _about_subagents(context: LaunchContext) -> str:
    return _IN_THE_FOREGROUND if context.request.access is Access.FULL else _NO_SUBAGENTS


def _refuses(context: LaunchContext, call: Json) -> bool:
    """Its sub-agents edit files without asking, whatever the session's mode."""
    return context.request.access is not Access.FULL and _tool(call) in ("agent", "task")


def _tool(call: Json) -> object:
    return (call.get("_meta") or {}).get("toolName")


def _questions(call: Json) -> list[Question]:
    if _tool(call) != "ask_user_question":
        return []
    return [
        Question(each["question"], tuple(option["label"] for option in each.get("options") or ()))
        for each in call["rawInput"]["questions"]
    ]


def _subagent_task(call: Json) -> str | None:
    arguments = call.get("rawInput") or {}
    if _tool(call) not in ("agent", "task") or arguments.get("isolation"):
        return None
    return str(arguments.get("description", ""))


def _made_by(update: Json) -> str | None:
    match update:
        case {"_meta": {"parentToolCallId": str(call_id)}}:
            return call_id
    return None


def _signals(method: str, params: Json) -> Iterator[Signal]:
    match params.get("update"):
        case {"_meta": {"usage": dict(counts)}}:
            read, written = counts["inputTokens"], counts["outputTokens"]
            cached = counts.get("cachedReadTokens") or 0
            yield RequestUsage(
                Usage(prompt_tokens=read, completion_tokens=written, cached_tokens=cached)
            )
        case {"_meta": {"source": "background_task_completed"}, "content": {"text": text}}:
            yield Notice(text)
