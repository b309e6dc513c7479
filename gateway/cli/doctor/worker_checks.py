"""Checks that Temporal has workers, and that they run every backend that is needed."""

from __future__ import annotations

from gateway.cli.workers import survey_workers
from gateway.model.checks import Check
from gateway.settings import Settings


async def check_workers(settings: Settings) -> list[Check]:
    survey = await survey_workers(settings)
    if not survey.workers:
        detail = survey.problem or f"no worker at {settings.temporal_address}"
        return [Check("Workers", "fail", detail, "Start Temporal, and `threadhand worker`.")]

    checks = []
    offered: set[str] = set()
    for worker in survey.workers:
        detail = f"{worker.slots} slots: {', '.join(worker.backends)}"
        checks.append(Check(f"Worker {worker.name}", "ok", detail))
        offered.update(worker.backends)
    needed = {policy.backend for policy in settings.policies().values()}
    for name in sorted(needed - offered):
        fix = "Add it to a worker's ALLOWED_BACKENDS."
        checks.append(Check("Workers", "fail", f"none runs {name}", fix))
    return checks
