"""Reads the result from what Claude Code prints in one-shot mode."""

from __future__ import annotations

from backends.agents.claude.result import SESSION_LOST, ResultBuilder
from backends.cli.records import Json
from backends.cli.spec import Output
from backends.errors import error_result
from backends.types import BackendEventResult, ErrorKind

_MAX_QUOTED_CHARS = 1000


def parse(output: Output) -> BackendEventResult:
    session_id = _first_session_id(output.records)
    results = [record for record in output.records if record.get("type") == "result"]
    if not results:
        return _explain_missing_result(output, session_id)
    builder = ResultBuilder()
    for record in output.records:
        builder.read(record)
    return builder.build(results[-1], session_id, output.share)


def _first_session_id(records: list[Json]) -> str | None:
    """The first session id in the output, which is the `init` record's if there is one."""
    for record in records:
        session_id = record.get("session_id")
        if isinstance(session_id, str):
            return session_id
    return None


def _explain_missing_result(output: Output, session_id: str | None) -> BackendEventResult:
    if SESSION_LOST.search(output.stderr):
        return error_result(output.stderr, ErrorKind.SESSION_LOST)
    if "root/sudo" in output.stderr:
        fix = "Run threadhand as another user, or set IS_SANDBOX=1 if this is a container."
        return error_result(f"{output.stderr.strip()}\n{fix}", ErrorKind.FAILED)
    printed = output.stderr.strip() or output.stdout[-_MAX_QUOTED_CHARS:]
    return error_result(f"Claude Code ended without a result.\n{printed}", session_id=session_id)
