"""The ACP dialect of qwen-code, which runs under the `acp` backend."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from backends.cli.acp.dialect import AcpDialect
from backends.cli.acp.signals import RequestUsage, Signal, TextToSkip
from backends.cli.forms import question_with_options
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.text import paragraphs
from backends.types import Access, Question, Usage

NAME = "qwen-code"
_SUBAGENT_TOOLS = ("agent", "task")
_NO_SUBAGENTS = "Do the work yourself: the `agent` tool is refused here."
_IN_THE_FOREGROUND = (
    "Always call the `agent` tool with `run_in_background` false. "
    "Nobody hears what you write once your turn has ended."
)


def dialect(plain: AcpDialect) -> AcpDialect:
    """The plain dialect, with qwen-code's questions, sub-agents and usage added."""

    def preamble(context: LaunchContext) -> str:
        has_subagents = context.request.access is Access.FULL
        advice = _IN_THE_FOREGROUND if has_subagents else _NO_SUBAGENTS
        return paragraphs(plain.preamble(context), advice)

    return replace(
        plain,
        preamble=preamble,
        signals=_signals,
        tool_call=_tool_call,
        refuses=_refuses,
        questions=_questions,
        subagent_task=_subagent_task,
        made_by=_made_by,
    )


def _tool_name(tool_call: Json) -> object:
    meta = tool_call.get("_meta") or {}
    return meta.get("toolName")


def _tool_call(tool_call: Json) -> Json:
    """Gives an MCP server's tool the name that rules know it by, which only `_meta` has."""
    name = str(_tool_name(tool_call))
    return tool_call | {"name": name, "kind": "other"} if name.startswith("mcp__") else tool_call


def _refuses(context: LaunchContext, tool_call: Json) -> bool:
    """Refuses sub-agents below `full` access: they edit without asking, whatever the mode."""
    return context.request.access is not Access.FULL and _tool_name(tool_call) in _SUBAGENT_TOOLS


def _questions(tool_call: Json) -> list[Question]:
    if _tool_name(tool_call) != "ask_user_question":
        return []
    questions = tool_call["rawInput"]["questions"]
    return [question_with_options(asked["question"], asked.get("options")) for asked in questions]


def _subagent_task(tool_call: Json) -> str | None:
    if _tool_name(tool_call) not in _SUBAGENT_TOOLS:
        return None
    arguments = tool_call.get("rawInput") or {}
    if arguments.get("isolation"):
        return None  # it would make a worktree, so it is judged like any other tool call
    return str(arguments.get("description", ""))


def _made_by(update: Json) -> str | None:
    match update:
        case {"_meta": {"parentToolCallId": str(tool_call_id)}}:
            return tool_call_id
    return None


def _signals(method: str, params: Json) -> Iterator[Signal]:
    match params.get("update"):
        case {"_meta": {"usage": dict(counts)}}:
            usage = Usage(
                prompt_tokens=counts["inputTokens"],
                completion_tokens=counts["outputTokens"],
                cached_tokens=counts.get("cachedReadTokens") or 0,
            )
            yield RequestUsage(usage)
        case {"_meta": {"source": "background_task_completed"}, "content": {"text": text}}:
            yield TextToSkip(text)
