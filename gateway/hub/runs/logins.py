"""Turns what a run sees of its backends' logins into troubles."""

from __future__ import annotations

from gateway.hub.troubles import Troubles
from gateway.model.runner import Login, Outcome, Progress
from gateway.model.trouble import TroubleKind


class LoginReporter:
    """Reports only changes within one run, so that an old snapshot cannot undo a newer report."""

    def __init__(self, troubles: Troubles) -> None:
        self._troubles = troubles
        self._known: tuple[Login, ...] = ()

    async def report(self, update: Progress | Outcome) -> None:
        news = [login for login in update.logins if login not in self._known]
        self._known = update.logins
        for login in news:
            if login.refusal:
                detail = _describe(login, update.host)
                await self._troubles.report(TroubleKind.LOGIN, login.backend, detail)
            else:
                await self._troubles.clear(TroubleKind.LOGIN, login.backend)


def _describe(login: Login, worker: str) -> str:
    where = f" on worker {worker}" if worker else ""
    return (
        f"Its login was refused{where}. Log in again or renew its key, and its next answer "
        f"clears this. The error was: {login.refusal}"
    )
