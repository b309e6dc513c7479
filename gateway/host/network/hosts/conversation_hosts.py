"""Where one conversation's programs may connect, during its runs and between them."""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from gateway.host.network.admission import Destination, Refusal, Resolve
from gateway.host.network.hosts.host_audit import HostAudit
from gateway.host.network.hosts.permits import Permits
from gateway.host.network.hosts.run_hosts import RunHosts
from gateway.host.network.hosts.verdicts import Verdict, look_up_and_judge
from gateway.host.progress import RunProgress
from gateway.model.connections import Reach
from gateway.model.runner import RunSpec, ToolRecord

_NOBODY_TO_ASK = Verdict(
    False, "not an allowed host", "it is not an allowed host, and nobody is asked between turns"
)


class ConversationHosts:
    """The `Admission` of one conversation.

    It outlives runs, since an idle agent or a development server may connect between them. The
    grants of the last run hold then, and nobody can be asked about an unknown host.
    """

    def __init__(self, listed: Sequence[str]) -> None:
        """`listed` is NETWORK_ALLOW."""
        self._permits = Permits(listed)
        self._run: RunHosts | None = None
        self._audit = _audit_between_runs()
        self._records: list[ToolRecord] = []  # from between runs; the next run stores them

    @property
    def has_unstored_records(self) -> bool:
        """Whether hosts were tried since the last run. Only the next run can store that."""
        return bool(self._records)

    @property
    def has_refused_between_runs(self) -> bool:
        return any(record.verdict == "denied" for record in self._records)

    def allow_unasked(self, patterns: Sequence[str]) -> None:
        """Allow what a CLI needs for its model or its login. Any thread may call this."""
        self._permits.add_needs_of_agent(patterns)

    def use_grants(self, grants: Sequence[str], always_allowed: Sequence[str] = ()) -> None:
        """Set the grants for `threadhand enter` or a spare, which have no run to bring them."""
        self._permits.use_grants(grants, always_allowed)

    @asynccontextmanager
    async def during_run(self, spec: RunSpec, progress: RunProgress) -> AsyncIterator[RunHosts]:
        """Within the block, this run asks people about unknown hosts, and records every host."""
        self._permits.use_grants(spec.grants, spec.always_allowed)
        for record in self._records:
            progress.record(record)
        self._records.clear()
        self._audit = _audit_between_runs()

        run = RunHosts(spec, progress, self._permits)
        self._run = run
        try:
            yield run
        finally:
            if self._run is run:
                self._run = None
            await run.end()

    async def admit(self, destination: Destination, resolve: Resolve) -> Refusal | None:
        if self._run:
            verdict = await self._run.decide_connection(destination, resolve)
        else:
            verdict = await self._decide_between_runs(destination, resolve)
        if verdict.lookup_error:  # the program should take this for a fault that may pass
            raise verdict.lookup_error
        return verdict.refusal(destination)

    async def _decide_between_runs(self, destination: Destination, resolve: Resolve) -> Verdict:
        verdict = _NOBODY_TO_ASK
        if self._permits.allowing(destination, Reach.PUBLIC):
            found = await look_up_and_judge(destination, resolve, self._permits)
            if isinstance(found, Verdict):
                verdict = found
        if record := self._audit.record_if_new(destination, verdict):
            self._records.append(record)
        return verdict


def _audit_between_runs() -> HostAudit:
    return HostAudit("host-before", remark=", before this turn")
