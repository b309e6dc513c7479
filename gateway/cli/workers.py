"""Asks Temporal which workers there are, for `doctor` and `status`."""

from __future__ import annotations

from dataclasses import dataclass

from gateway.app import create_temporal_runner
from gateway.model.runner import HostInfo
from gateway.settings import Settings


@dataclass(frozen=True)
class WorkerSurvey:
    workers: list[HostInfo]
    problem: str  # why Temporal could not be asked; empty if it could


async def survey_workers(settings: Settings) -> WorkerSurvey:
    runner = await create_temporal_runner(settings)
    try:
        await runner.open()  # this only connects, and asks who is there
        return WorkerSurvey(await runner.hosts(), runner.problem)
    finally:
        await runner.close()
