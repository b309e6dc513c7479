"""Keeps each host once for the audit, however many connections go there."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from backends.types import ToolStatus
from gateway.host.network.admission import Destination
from gateway.host.network.hosts.verdicts import Verdict
from gateway.model.connections import connection, target_of
from gateway.model.runner import ToolRecord

# Allowed and refused hosts are counted apart, so that a flood of one kind cannot hide the other.
MAX_HOSTS = 200


class HostAudit:
    """Makes the records of one run, or of the time between two runs."""

    def __init__(self, id_prefix: str, remark: str = "") -> None:
        """`remark` follows the name of whoever decided."""
        self._id_prefix = id_prefix
        self._remark = remark
        self._seen: set[tuple[str, bool]] = set()  # the target, and whether it was allowed
        self._counts: Counter[bool] = Counter()

    def record_if_new(
        self, destination: Destination, verdict: Verdict, command: str = ""
    ) -> ToolRecord | None:
        """None if the host has such a record already. Past the limit, one says that more came."""
        key = (target_of(destination.host, destination.port), verdict.allowed)
        if key in self._seen or self._counts[verdict.allowed] > MAX_HOSTS:
            return None
        self._seen.add(key)
        self._counts[verdict.allowed] += 1

        shown = str(destination)
        if self._counts[verdict.allowed] > MAX_HOSTS:
            shown = "further hosts"
            verdict = replace(verdict, by=f"not recorded beyond {MAX_HOSTS}")
        record_id = f"{self._id_prefix}:{self._counts.total()}"
        status = ToolStatus.DONE if verdict.allowed else ToolStatus.FAILED
        return ToolRecord(
            connection(record_id, shown, status, command=command),
            "allowed" if verdict.allowed else "denied",
            verdict.by + self._remark,
        )

    def mark_recorded(self, target: str, *, allowed: bool) -> None:
        """Note that the host's card has a record, so that its connections need none."""
        self._seen.add((target, allowed))
