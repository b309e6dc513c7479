"""`!schedule`: a prompt whose agent is to propose a schedule, and do nothing else."""

from __future__ import annotations

from dataclasses import replace

from backends.types import Access
from gateway.host.agent.backends import ReadyBackend
from gateway.host.errors import HostError
from gateway.host.jobs.context import JobContext
from gateway.host.permissions.supply import Supply
from gateway.model.own_tools import SCHEDULE_TOOL

HOW_TO_PROPOSE = (
    "The message below describes a reminder or a task for later. Do not do that work now. Propose "
    "it with the tool `schedule`, and then answer in one sentence. If it does not say when, ask."
)


def require_schedule_tool(context: JobContext, backend: ReadyBackend) -> None:
    """Raise `HostError` if the agent would lack the tool. It might claim success all the same."""
    if cause := _why_not_offered(context, backend):
        raise HostError(f"**Nothing was proposed.** {cause}")


def _why_not_offered(context: JobContext, backend: ReadyBackend) -> str:
    spec = context.spec
    if spec.access is Access.NONE:
        return (
            "The agent proposes a schedule with a tool, and access here is `none`, which allows "
            "no tools. `read-only` is enough: see `!access`."
        )
    if not backend.capabilities.supplied_tools:
        return (
            f"{backend.name} cannot be given the tool that proposes a schedule. "
            "`!backend` chooses another agent."
        )
    supply = replace(Supply.of_run(spec), names=frozenset([SCHEDULE_TOOL]))
    if not context.rules.may_run(SCHEDULE_TOOL, spec.access, supply):
        return "The tool that proposes a schedule is ruled out by `ALLOWED_TOOLS` or a deny rule."
    return ""
