"""The hosts for which an admin has pressed `Always allow`, in each workspace."""

from __future__ import annotations

from dataclasses import dataclass

from gateway.model.chat import Person
from gateway.model.connections import HostGrant
from gateway.store.sql import Sql


@dataclass(frozen=True)
class AllowedHost:
    grant: HostGrant
    granted_by: str  # an admin's id
    granted_by_name: str
    granted_at: int


def add(db: Sql, workspace: str, grant: HostGrant, admin: Person) -> None:
    row = {
        "workspace": workspace,
        "covers": str(grant),
        "granted_by": admin.id,
        "granted_by_name": admin.name,
        "granted_at": db.now(),
    }
    db.insert("allowed_hosts", row, "ON CONFLICT DO NOTHING")


def in_workspace(db: Sql, workspace: str) -> list[AllowedHost]:
    query = "SELECT * FROM allowed_hosts WHERE workspace = ? ORDER BY covers, granted_at"
    return [
        AllowedHost(grant, row["granted_by"], row["granted_by_name"], row["granted_at"])
        for row in db.execute(query, (workspace,))
        if (grant := HostGrant.parse(row["covers"]))
    ]


def remove(db: Sql, workspace: str, target: str) -> bool:
    """Remove every grant for this host. False if there was none."""
    found = {host.grant for host in in_workspace(db, workspace) if host.grant.target == target}
    for grant in found:
        query = "DELETE FROM allowed_hosts WHERE workspace = ? AND covers = ?"
        db.execute(query, (workspace, str(grant)))
    return bool(found)
