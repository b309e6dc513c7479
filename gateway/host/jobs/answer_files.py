"""Which of the files that an answer names are sent: some never, and some if a person agrees."""

from __future__ import annotations

import asyncio
import hashlib
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from backends.types import Access, Decision, ToolKind, ToolState, ToolStatus
from gateway.host.agent.attachments import (
    AnswerWithFiles,
    AttachedFile,
    OutgoingFiles,
    attach_files,
)
from gateway.host.errors import HostError
from gateway.host.jobs.context import JobContext
from gateway.host.permissions.gate import decided, withdrawn
from gateway.host.workspace.workspace import Workspace
from gateway.interrupt import Interrupted
from gateway.model.own_tools import ATTACH_TOOL
from gateway.model.runner import ToolRecord
from gateway.spool import open_file

# Made for people to look at. Settings, logs and data are not among them.
_REPORT_SUFFIXES = (".html", ".htm", ".pdf", ".md", ".svg", ".mp4", ".webm")
_FILE_CLOCK_LAG_SECONDS = 0.02  # the kernel stamps files by a clock that moves in ticks
_WHY_WE_ASK = (
    "It would go to the chat with the answer, where all its readers can open it. "
    "Files that {are_set_apart} often hold passwords or private data, and only known secrets "
    "are masked."
)


async def with_files(context: JobContext, text: str, started_at: float) -> AnswerWithFiles:
    """The answer with the files that may be sent, each of which is put on record.

    The files are copied before anyone is asked, so what is allowed cannot change meanwhile.
    """
    if "ATTACH:" not in text or context.spec.access is Access.NONE:
        return AnswerWithFiles((text,))
    outgoing = OutgoingFiles(context.layout.spool, context.spec.run_id, context.masker)
    is_private = partial(_is_private, context)
    answer = await attach_files(text, context.workspace.directory, is_private, outgoing)

    attached = answer.attached
    doubtful = [
        file
        for file in attached
        if not _is_new_report(file, started_at) and await _is_set_apart(context.workspace, file)
    ]
    if doubtful:
        try:
            decision = await _ask(context, doubtful)
            refusal = "" if decision.allowed else "the request was denied"
        except Interrupted:
            refusal = "the turn was stopped"
            answer = replace(answer, stopped=True)
        if refusal:
            answer = answer.without(doubtful, refusal)
            for file in doubtful:
                await asyncio.to_thread(context.layout.spool.discard, file.copy)

    for number, file in enumerate(attached, 1):
        if file not in doubtful:
            sent = replace(_tool_call(f"attach-{number}", [file]), status=ToolStatus.DONE)
            context.progress.record(ToolRecord(sent, by="the agent, without asking"))
    return answer


def _is_private(context: JobContext, path: Path) -> bool:
    """Whether the agent may not read the file, or it is one of the daemon's own."""
    directory = context.workspace.directory
    read = ToolState(id="", name="Read", kind=ToolKind.READ, paths=(str(path),))
    decision = context.rules.judge(read, directory, context.spec.access, ())
    if decision and not decision.allowed:
        return True
    data_dir = context.layout.real_root
    if path.is_relative_to(data_dir) and not directory.is_relative_to(data_dir):
        return True
    # A hard link is the same file under another name.
    return any(
        private.exists() and os.path.samefile(private, path)
        for private in context.settings.private_paths()
    )


def _is_new_report(file: AttachedFile, started_at: float) -> bool:
    """Whether it is an image or a report that this run made. Those are sent even if ignored."""
    is_image = file.copy.media_type.startswith("image/")
    is_report = file.path.suffix.lower() in _REPORT_SUFFIXES
    return (is_image or is_report) and file.modified_at >= started_at - _FILE_CLOCK_LAG_SECONDS


async def _is_set_apart(workspace: Workspace, file: AttachedFile) -> bool:
    """Whether git ignores the file, or cannot say. Without git, whether it has a hidden name."""
    repo = workspace.repo
    if not repo:
        return any(name.startswith(".") for name in file.path.parts)
    path = os.path.relpath(workspace.directory / file.path, repo.root)
    try:
        listed = await repo.git(
            "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", path
        )
    except HostError:
        return True
    return os.fsencode(path) not in listed.split(b"\0")


async def _ask(context: JobContext, files: Sequence[AttachedFile]) -> Decision:
    """Ask a person whether these files may be sent.

    They share one card, since a turn that runs again remembers only a card that is still open.
    """
    progress = context.progress
    are_set_apart = "git ignores" if context.workspace.repo else "are hidden"
    reason = _WHY_WE_ASK.format(are_set_apart=are_set_apart)
    tool_call = replace(_tool_call("attach", files), detail=reason)
    directory = str(context.workspace.directory)
    progress.record(ToolRecord(tool_call, "waiting"))
    record = withdrawn(replace(tool_call, status=ToolStatus.FAILED))  # unless a decision comes
    try:
        async with progress.stop.scope():
            fingerprint = await asyncio.to_thread(_fingerprint, directory, files)
            decision = await progress.ask(tool_call, directory, fingerprint)
        status = ToolStatus.DONE if decision.allowed else ToolStatus.FAILED
        record = decided(replace(tool_call, status=status), decision)
        return decision
    finally:
        progress.record(record)


def _tool_call(tool_call_id: str, files: Sequence[AttachedFile]) -> ToolState:
    paths = tuple(str(file.path) for file in files)
    return ToolState(id=tool_call_id, name=ATTACH_TOOL, kind=ToolKind.READ, paths=paths)


def _fingerprint(directory: str, files: Sequence[AttachedFile]) -> str:
    """A hash of the files, so that a card outlives a restart only if they are unchanged. Blocks."""
    contents = []
    for file in files:
        with open_file(file.copy) as copy:
            contents.append((str(file.path), hashlib.file_digest(copy, "sha256").hexdigest()))
    return hashlib.sha256(repr((ATTACH_TOOL, directory, sorted(contents))).encode()).hexdigest()
