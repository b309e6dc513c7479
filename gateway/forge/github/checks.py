"""A commit's checks: its statuses, and its check runs or else the jobs of its workflows."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress

from cachetools import TTLCache

from gateway.clock import Clock
from gateway.forge.github.api import PAGE_SIZE, Api, path_in
from gateway.forge.github.errors import NotGranted
from gateway.forge.github.logs import CHECK_RUN, JOB
from gateway.forge.github.payloads import CheckRun, Job, Page, Status, StatusPage, WorkflowRun
from gateway.forge.interface import CheckResult, CheckState, NotFound
from gateway.model.forge import Project

_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_ACTIONS = "github-actions"  # the app whose check runs are jobs, with the same ids
_FAILED_CONCLUSIONS = ("failure", "timed_out", "startup_failure", "action_required")
_STATUS_STATES = {"pending": CheckState.PENDING, "success": CheckState.PASSED}
_WORST_FIRST = (CheckState.FAILED, CheckState.PENDING, CheckState.PASSED)
_REFUSAL_SECONDS = 3_600  # after this long, we try again to read a project's check runs
_MAX_PROJECTS = 1_000


class Checks:
    def __init__(self, api: Api, clock: Clock) -> None:
        self._api = api
        self._refused: TTLCache[Project, bool] = TTLCache(
            _MAX_PROJECTS, _REFUSAL_SECONDS, timer=clock.monotonic
        )

    async def of(self, project: Project, ref: str) -> list[CheckResult]:
        commit, statuses = await self._statuses(project, ref)
        runs = await self._check_runs_or_jobs(project, commit)
        return _worst_of_each_name([*runs, *map(_status_result, statuses)])

    async def _statuses(self, project: Project, ref: str) -> tuple[str, list[Status]]:
        """The commit that `ref` stands for, and the latest status of each name."""
        exact_ref = ref if _COMMIT.fullmatch(ref) else f"heads/{ref}"  # not a tag of that name
        path = path_in(project, "commits", exact_ref, "status")
        first = await self._api.page(StatusPage, path, 1)
        if len(first.items) < PAGE_SIZE:
            return first.sha, first.items
        path = path_in(project, "commits", first.sha, "status")
        return first.sha, first.items + await self._api.items(StatusPage, path, first_page=2)

    async def _check_runs_or_jobs(self, project: Project, commit: str) -> list[CheckResult]:
        if project not in self._refused:
            try:
                return await self._check_runs(project, commit)
            except NotGranted:  # a fine-grained token cannot be given this permission
                self._refused[project] = True
        return await self._jobs(project, commit)

    async def _check_runs(self, project: Project, commit: str) -> list[CheckResult]:
        """GitHub gives the latest of each suite, but a workflow makes a suite each time it starts.

        So where a name comes twice, the workflows tell whether one run has replaced the other.
        """
        path = path_in(project, "commits", commit, "check-runs")
        runs = await self._api.items(Page[CheckRun], path, filter="latest")
        triggers: dict[int | None, Hashable] = {}
        if len({run.name for run in runs}) < len(runs):
            with suppress(NotGranted):
                workflow_runs = await self._workflow_runs(project, commit)
                triggers = {each.check_suite_id: _trigger(each) for each in workflow_runs}

        latest: dict[Hashable, CheckRun] = {}
        for run in sorted(runs, key=lambda run: run.id):
            suite = run.check_suite.id if run.check_suite else None
            latest[triggers.get(suite, suite), run.name] = run
        return [_check_run_result(run) for run in latest.values()]

    async def _jobs(self, project: Project, commit: str) -> list[CheckResult]:
        runs = sorted(await self._workflow_runs(project, commit), key=lambda run: run.id)
        latest = {_trigger(run): run for run in runs}
        results = []
        for run in latest.values():
            path = path_in(project, "actions", "runs", run.id, "jobs")
            jobs = await self._api.items(Page[Job], path, filter="latest")
            results += [_result(job, JOB) for job in jobs]
            if not jobs:
                results.append(_result_without_jobs(run))
        return results

    async def _workflow_runs(self, project: Project, commit: str) -> Sequence[WorkflowRun]:
        path = path_in(project, "actions", "runs")
        try:
            return await self._api.items(Page[WorkflowRun], path, head_sha=commit)
        except NotFound:  # an Enterprise server need not have Actions
            return []


def _trigger(run: WorkflowRun) -> Hashable:
    """What started the run. A later run with the same trigger replaces an earlier one."""
    return run.workflow_id, run.event


def _status_result(status: Status) -> CheckResult:
    return CheckResult(
        name=status.context,
        state=_STATUS_STATES.get(status.state, CheckState.FAILED),
        summary=status.description or "",
        url=status.target_url or "",
    )


def _check_run_result(run: CheckRun) -> CheckResult:
    is_job = run.app is not None and run.app.slug == _ACTIONS
    return _result(run, JOB if is_job else CHECK_RUN, run.output.title or "")


def _result(job: Job, kind_of_log: str, summary: str = "") -> CheckResult:
    return CheckResult(
        name=job.name,
        state=_state(job.conclusion),
        summary=summary,
        url=job.html_url or "",
        log_id=f"{kind_of_log}-{job.id}",
    )


def _result_without_jobs(run: WorkflowRun) -> CheckResult:
    """For a run that is queued, or waits for a maintainer's approval, or has an invalid file."""
    awaits_approval = run.conclusion == "action_required"
    state = CheckState.PENDING if awaits_approval else _state(run.conclusion)
    return CheckResult(name=run.name or run.path, state=state, url=run.html_url)


def _state(conclusion: str | None) -> CheckState:
    if conclusion is None:
        return CheckState.PENDING
    return CheckState.FAILED if conclusion in _FAILED_CONCLUSIONS else CheckState.PASSED


def _worst_of_each_name(results: Iterable[CheckResult]) -> list[CheckResult]:
    """Two workflows may each have a job `test`, and one that passes must not hide the other."""
    worst: dict[str, CheckResult] = {}
    for result in sorted(results, key=lambda result: _WORST_FIRST.index(result.state)):
        worst.setdefault(result.name, result)
    return sorted(worst.values(), key=lambda result: result.name)
