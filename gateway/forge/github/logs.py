"""What a check has to say: the log of a job in Actions, or the report of another app."""

from __future__ import annotations

from contextlib import suppress

from backends.text import paragraphs
from gateway.forge.github.api import Api, path_in
from gateway.forge.github.errors import NotGranted
from gateway.forge.github.payloads import Annotation, CheckRunReport, Page
from gateway.forge.interface import LOG_BYTES, NotFound
from gateway.model.forge import Project

# A `CheckResult.log_id` is one of these, a hyphen, and GitHub's id.
JOB = "job"
CHECK_RUN = "check"


async def log_of(api: Api, project: Project, log_id: str) -> str:
    kind, _, number = log_id.partition("-")
    if kind == JOB:
        # A log expires. And a check run that a workflow has made through the API never had one.
        with suppress(NotFound, NotGranted):
            return _end_of(await api.log(path_in(project, "actions", "jobs", number, "logs")))
    if kind in (JOB, CHECK_RUN):
        with suppress(NotFound, NotGranted):
            report = await _report(api, path_in(project, "check-runs", number))
            return _end_of(report.encode())
    return ""


async def _report(api: Api, path: str) -> str:
    """A check run's report, with the first page of its annotations, where linters list faults."""
    output = (await api.get(CheckRunReport, path)).output
    notes = []
    if output.annotations_count:
        page = await api.page(Page[Annotation], f"{path}/annotations", 1)
        notes = [
            f"{note.path}:{note.start_line}: {note.annotation_level or 'note'}: {note.message}"
            for note in page.items
            if note.message
        ]
    return paragraphs(output.title or "", output.summary or "", output.text or "", "\n".join(notes))


def _end_of(log: bytes) -> str:
    return log[-LOG_BYTES:].decode("utf-8-sig", errors="ignore")
