"""The log of a job in Actions. A status names the job's page, and the API wants its id."""

from __future__ import annotations

from contextlib import suppress

from gateway.forge.gitea.api import Forbidden, GiteaApi, Unfamiliar, path_of
from gateway.forge.gitea.payloads import Jobs, Runs
from gateway.forge.interface import LOG_BYTES, NotFound
from gateway.model.forge import Project

_MAX_PAGES_OF_RUNS = 4


async def log_of(api: GiteaApi, project: Project, job_page: str) -> str:
    """`job_page` starts at the repository's own address."""
    actions = f"{path_of(project)}/actions"
    with suppress(Forbidden, NotFound, Unfamiliar):  # Forgejo lists its jobs in another form
        if job_id := await _job_id(api, actions, job_page):
            return await api.end_of_text(f"{actions}/jobs/{job_id}/logs", LOG_BYTES)

    # These are open to all in a public repository. Newer versions of Forgejo have only the second.
    for download in ("logs", "attempt/1/logs"):
        with suppress(Forbidden, NotFound):
            return await api.end_of_text(f"/{project.path}{job_page}/{download}", LOG_BYTES)
    return ""


async def _job_id(api: GiteaApi, actions: str, job_page: str) -> int | None:
    """Only an owner may list the runs. They come newest first, unlike the repository's jobs."""
    run_page = job_page.partition("/jobs/")[0]
    runs = api.items(Runs, f"{actions}/runs", lambda page: page.workflow_runs, _MAX_PAGES_OF_RUNS)
    async for run in runs:
        if run.html_url.endswith(run_page):
            jobs = api.items(Jobs, f"{actions}/runs/{run.id}/jobs", lambda page: page.jobs)
            return await anext(
                (job.id async for job in jobs if job.html_url.endswith(job_page)), None
            )
    return None
