"""Where each part of the hub says that something does not work, and that it works again."""

from __future__ import annotations

import asyncio
from collections.abc import Collection
from typing import Self

import structlog

from gateway.masking import Masker
from gateway.model.trouble import Trouble, TroubleKind
from gateway.store import troubles
from gateway.store.database import Database
from gateway.text import one_line

_MAX_DETAIL_CHARS = 500

log = structlog.get_logger()


class Troubles:
    """Only a change is logged and stored, so a part may report after every attempt."""

    def __init__(self, db: Database, masker: Masker, known: list[Trouble], *, stored: bool) -> None:
        self._db = db
        self._masker = masker
        self._stored = stored
        self._current = {(trouble.kind, trouble.subject): trouble for trouble in known}
        self.changed = asyncio.Event()  # set on each change, and cleared by its one reader

    @classmethod
    async def open(
        cls, db: Database, masker: Masker, backends: Collection[str], *, stored: bool
    ) -> Self:
        """A terminal's troubles are not `stored`, since they would pass for the daemon's."""
        if not stored:
            return cls(db, masker, [], stored=False)
        await db.write(troubles.remove_all_but_logins, backends)
        return cls(db, masker, await db.read(troubles.current), stored=True)

    def current(self) -> list[Trouble]:
        return list(self._current.values())

    async def report(self, kind: TroubleKind, subject: str, detail: str) -> None:
        detail = one_line(self._masker.mask(detail), _MAX_DETAIL_CHARS)
        known = self._current.get((kind, subject))
        if known and known.detail == detail:
            return
        trouble = Trouble(kind, subject, detail, known.since if known else self._db.clock.now())
        self._current[kind, subject] = trouble
        self.changed.set()
        log.warning("degraded", kind=kind.value, subject=subject, detail=detail)
        if self._stored:
            await self._db.write(troubles.save, trouble)

    async def clear(self, kind: TroubleKind, subject: str) -> None:
        if not self._current.pop((kind, subject), None):
            return
        self.changed.set()
        log.info("recovered", kind=kind.value, subject=subject)
        if self._stored:
            await self._db.write(troubles.remove, kind, subject)
