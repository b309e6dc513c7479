"""The daemon's present troubles. They are stored so that other processes can show them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import asdict

from gateway.model.trouble import Trouble, TroubleKind
from gateway.store.sql import Sql


def current(db: Sql) -> list[Trouble]:
    """The oldest comes first."""
    rows = db.execute("SELECT * FROM troubles ORDER BY since")
    return [
        Trouble(TroubleKind(row["kind"]), row["subject"], row["detail"], row["since"])
        for row in rows
    ]


def save(db: Sql, trouble: Trouble) -> None:
    db.insert("troubles", asdict(trouble), "ON CONFLICT DO UPDATE SET detail = excluded.detail")


def remove(db: Sql, kind: TroubleKind, subject: str) -> None:
    db.execute("DELETE FROM troubles WHERE kind = ? AND subject = ?", (kind, subject))


def remove_all_but_logins(db: Sql, backends: Collection[str]) -> None:
    """A new process soon meets the others again, but only a turn can find a login missing.

    No turn would ever clear the login of a backend that is not among `backends`, so that goes too.
    """
    for trouble in current(db):
        if trouble.kind is not TroubleKind.LOGIN or trouble.subject not in backends:
            remove(db, trouble.kind, trouble.subject)
