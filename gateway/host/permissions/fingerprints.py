"""Recognising a request for approval when an agent makes it again."""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import replace
from pathlib import Path

from backends.types import Question, ToolKind, ToolState
from gateway.host.permissions.paths import real_path

_HUNK_HEADER = re.compile(r"^@@ \S+ \S+ @@", re.MULTILINE)


def fingerprint(subject: ToolState | Question, directory: Path) -> str:
    """Equal exactly when the same thing is asked, whatever id the agent gave the tool call."""
    root = real_path(directory)
    parts: list[object]
    if isinstance(subject, Question):
        parts = [subject.text, subject.choices, subject.is_plan]
    elif subject.kind is ToolKind.EXECUTE and subject.command:
        parts = [subject.kind, subject.command, str(root / subject.directory)]
    else:
        paths = [str(root / path) for path in subject.paths]
        parts = [subject.kind, subject.name, subject.command, paths, subject.detail]
    described = json.dumps([str(root), *parts])
    return hashlib.sha256(described.encode()).hexdigest()[:32]


def former_fingerprints(announced: ToolState, directory: Path) -> tuple[str, ...]:
    """The fingerprints that an edit had in the first release, whose cards may still be open.

    That release took the diff as the agent announced it, and not placed in its file. For Claude
    Code it also left out the length of a one-line range in a hunk's header.
    """
    without_lengths = _HUNK_HEADER.sub(lambda hunk: hunk[0].replace(",1 ", " "), announced.detail)
    diffs = dict.fromkeys([announced.detail, without_lengths])
    return tuple(fingerprint(replace(announced, detail=diff), directory) for diff in diffs)
