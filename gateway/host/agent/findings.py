"""Reads the findings in a reviewer's answer. `prompt_text` asks for them in this form:

FINDING: path:line | what is wrong | how to fix it
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from backends.types import BackendEventResult
from gateway.model.runner import RepairTicket

MAX_FINDINGS = 50
_FINDING_LINE = re.compile(r"^[-*\d. ]*FINDING:\**(.+)$\n?", re.MULTILINE)  # also as a list item
_LINE_NUMBER = re.compile(r"\d{1,9}")


@dataclass(frozen=True)
class Review:
    verdict: str  # the answer without its findings, or the error
    findings: tuple[RepairTicket, ...] = ()


def read_review(result: BackendEventResult) -> Review:
    """Findings beyond `MAX_FINDINGS` stay in the verdict, as text."""
    answer = result.response_text
    if result.is_error:
        return Review(answer)
    lines = _FINDING_LINE.findall(answer)[:MAX_FINDINGS]
    return Review(
        verdict=_FINDING_LINE.sub("", answer, count=MAX_FINDINGS).strip(),
        findings=tuple(_ticket(number, line) for number, line in enumerate(lines, 1)),
    )


def _ticket(number: int, line: str) -> RepairTicket:
    """A line that is not in the form that we asked for becomes the message as a whole."""
    ticket = RepairTicket(issue_id=f"review-{number}", kind="review", message=line.strip())
    parts = [part.strip() for part in line.split(" | ", 2)]
    if len(parts) == 1:
        return ticket
    file, _, position = parts[0].strip("`").partition(":")
    line_number = _LINE_NUMBER.match(position)
    return replace(
        ticket,
        file=file or None,
        line=int(line_number[0]) if line_number else None,
        message=parts[1],
        hint=parts[2] if len(parts) == 3 else None,
    )
