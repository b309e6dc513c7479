"""How answers, cards and progress read in chat."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from backends.types import Question, ToolKind, ToolState, ToolStatus
from gateway.model.chat import Button, Reply
from gateway.model.runner import ApprovalRequest, Charge, File, Progress, ToolRecord
from gateway.text import code, duration, fenced, money, one_line, plain

LONG_ANSWER = 12_000
ANSWER_FILE = "answer.md"
OPENING = 1_800
CARD_DIFF = 3_000
STATUS_TOOLS = 4
STATUS_TAIL = 400


def footer(backend: str, seconds: float, charges: Sequence[Charge]) -> str:
    parts = [backend, duration(seconds)]
    if charges:
        usages = [charge.usage for charge in charges]
        about = "~" if any(usage.is_estimated for usage in usages) else ""
        costs = [usage.cost_usd for usage in usages if usage.cost_usd is not None]
        parts.append(f"{about}{sum(usage.total_tokens for usage in usages):,} tokens")
        parts.append(about + money(sum(costs)) if costs else "cost unknown")
    return " · ".join(filter(None, parts))


def shortened(reply: Reply) -> Reply:
    """A very long answer becomes its opening and a file."""
    if len(reply.text) <= LONG_ANSWER:
        return reply
    head = reply.text[:OPENING]
    ends = (head.rfind(mark) for mark in ("\n\n", "\n", " "))
    end = next((end for end in ends if end > OPENING // 2), OPENING)
    whole = File(ANSWER_FILE, reply.text.encode(errors="replace"), "text/markdown")
    note = " · ".join(filter(None, (f"Continues in {ANSWER_FILE}", reply.footer)))
    return replace(reply, text=head[:end], footer=note, files=(whole, *reply.files))


def _visible(text: str) -> str:
    """An approver must see every character: none may hide or reorder its neighbours."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def card(request: ApprovalRequest, requester: str, approval_id: str) -> Reply:
    subject, who, action = request.subject, plain(requester), f"decide:{approval_id}"
    allow = Button("Allow", f"{action}:allow", "primary")
    deny = Button("Deny", f"{action}:deny", "danger")
    if isinstance(subject, Question):
        if subject.is_plan:
            text = f"**The agent has a plan for {who}'s request**\n\n{subject.text}"
            return Reply(text, "Or reply with what to change.", buttons=(allow, deny))
        choices = subject.choices[:24]
        listed = "".join(f"\n- {c}" for c in choices) if any(len(c) > 70 for c in choices) else ""
        buttons = [Button(one_line(c, 70) or "…", f"{action}:{n}") for n, c in enumerate(choices)]
        text = f"**The agent asks {who}**\n\n{subject.text}\n{listed}"
        return Reply(text, "Or reply in your own words.", buttons=(*buttons, deny))

    verb = {ToolKind.EXECUTE: "run a command", ToolKind.EDIT: "change files"}.get(
        subject.kind, f"use {code(one_line(subject.name, 80))}"
    )
    where = code(_visible(subject.directory or request.directory))
    parts = [f"**May the agent {verb}?** For {who}, in {where}"]
    if subject.by_subagent:
        parts.append(f"Asked by its sub-agent {code(_visible(one_line(subject.by_subagent, 80)))}")
    if subject.command:
        parts.append(fenced(_visible(subject.command), "sh"))
    if subject.paths:
        parts.append(", ".join(code(_visible(path)) for path in subject.paths))
    files: tuple[File, ...] = ()
    if detail := _visible(subject.detail):
        is_diff = subject.kind is ToolKind.EDIT
        parts.append(fenced(detail[:CARD_DIFF], "diff" if is_diff else ""))
        if len(detail) > CARD_DIFF:
            files = (File("change.diff" if is_diff else "call.txt", detail.encode(), "text/plain"),)
            parts.append(f"That is only the start: all of it is in {code(files[0].name)}.")
    text = "\n\n".join(parts)
    if not request.grant:
        return Reply(text, buttons=(allow, deny), files=files)
    always = Button("Allow for this conversation", f"{action}:allow_conversation")
    covers = f"For this conversation covers: {request.grant}"
    return Reply(text, covers, buttons=(allow, always, deny), files=files)


def tool_line(call: ToolState) -> str:
    mark = {ToolStatus.RUNNING: "…", ToolStatus.DONE: "✓", ToolStatus.FAILED: "✗"}[call.status]
    if call.starts_subagent:
        return f"{mark} Sub-agent {code(one_line(call.detail, 100) or call.name)}"
    if call.by_subagent:
        mark += " ↳"
    target = call.command or " ".join(call.paths) or call.detail
    return f"{mark} {code(one_line(f'{call.name} {target}', 100))}"


def tool_lines(records: Sequence[ToolRecord]) -> str:
    """The sub-agents that are at work, however long ago they began, and then the latest calls."""
    calls = [record.call for record in records]
    working = [c for c in calls if c.starts_subagent and c.status is ToolStatus.RUNNING]
    others = [call for call in calls if call not in working]
    lines = [tool_line(call) for call in working[:STATUS_TOOLS]]
    if more := len(working[STATUS_TOOLS:]):
        lines.append(f"… and {more} more")
    lines += [tool_line(call) for call in others[-STATUS_TOOLS:]]
    return "\n".join(f"- {line}" for line in lines)


def activity(progress: Progress) -> str:
    """What a running turn is doing, short enough for one message on any platform."""
    step = "Waiting for an answer" if progress.requests else progress.step or "Working"
    parts = [f"**{plain(step)}**" if not progress.blocked else progress.blocked]
    if progress.tools:
        parts.append(tool_lines(progress.tools))
    if tail := " ".join(progress.text[-STATUS_TAIL:].split()):
        parts.append("> " + ("…" if len(progress.text) > STATUS_TAIL else "") + tail)
    return "\n\n".join(parts)
