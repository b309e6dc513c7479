"""Keeps one platform logged in and listening, and reports it while it is not."""

from __future__ import annotations

from collections.abc import Sequence

import structlog

from gateway.hub.context import HubContext
from gateway.hub.guarded_platform import GuardedPlatform
from gateway.model.chat_errors import ChatError, Fatal, RetryLater
from gateway.model.platform import Listener
from gateway.model.trouble import TroubleKind

# All in seconds.
_FIRST_PAUSE = 0.5
_LONGEST_PAUSE = 30.0
# The operator can fix the app's settings while we run, so even a rejected login is tried again. At
# this pace that uses under a third of the logins that Discord allows in a day.
_PAUSE_AFTER_REJECTION = 300.0
_HOLD_REQUESTS = 5.0  # at most, for the first login
_LONGEST_UNREPORTED_GAP = 30.0  # a platform closes its sockets now and then, as a routine
_CHECK_WHILE_READY = 5.0
_CHECK_WHILE_NOT_READY = 1.0

log = structlog.get_logger()


class PlatformSupervisor:
    """A fault of its platform ends the hub only if every platform's login has been rejected."""

    def __init__(
        self,
        context: HubContext,
        platform: GuardedPlatform,
        listener: Listener,
        all_platforms: Sequence[GuardedPlatform],
    ) -> None:
        self._context = context
        self._clock = context.clock
        self._platform = platform
        self._listener = listener
        self._all_platforms = all_platforms
        self._pause = _FIRST_PAUSE
        self._is_reported = False

    @property
    def is_down(self) -> bool:
        return self._is_reported or not self._platform.logged_in

    def start(self) -> None:
        self._context.tasks.create_task(self._keep_listening())
        self._context.tasks.create_task(self._watch_connection())
        self._context.tasks.create_task(self._limit_wait_for_login())

    async def _keep_listening(self) -> None:
        while True:
            try:
                if not self._platform.logged_in:
                    await self._platform.login()
                await self._platform.listen(self._listener)
            except Fatal as error:
                self._end_hub_if_all_are_rejected()
                await self._report(f"{error} A new token needs a restart.")
                await self._clock.sleep(_PAUSE_AFTER_REJECTION)
            except ChatError as error:
                log.info("cannot log in", platform=self._platform.name, error=str(error))
                await self._report(f"Cannot log in, and keeps trying. {error}")
                await self._back_off(error.seconds if isinstance(error, RetryLater) else 0)
            except Exception as error:
                log.exception("platform crashed", platform=self._platform.name)
                await self._report(f"Crashed, and keeps trying. The log has more: {error!r}")
                await self._back_off()

    def _end_hub_if_all_are_rejected(self) -> None:
        rejections = [platform.rejection for platform in self._all_platforms]
        if all(rejections):
            raise Fatal("\n".join(map(str, rejections)))

    async def _back_off(self, at_least: float = 0) -> None:
        await self._clock.sleep(max(self._pause, at_least))
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    async def _watch_connection(self) -> None:
        """A platform reconnects by itself, so only `ready` shows an outage after the login."""
        last_ready = self._clock.monotonic()
        while True:
            is_ready = self._platform.ready
            await self._clock.sleep(_CHECK_WHILE_READY if is_ready else _CHECK_WHILE_NOT_READY)
            gap = self._clock.monotonic() - last_ready
            if self._platform.ready:
                last_ready = self._clock.monotonic()
                self._pause = _FIRST_PAUSE
                self._is_reported = False
                await self._context.troubles.clear(TroubleKind.PLATFORM, self._platform.name)
            elif gap > _LONGEST_UNREPORTED_GAP and not self._is_reported:
                await self._report("Not connected, and keeps trying. The log says why.")

    async def _limit_wait_for_login(self) -> None:
        await self._clock.sleep(_HOLD_REQUESTS)
        self._platform.stop_holding_requests()

    async def _report(self, detail: str) -> None:
        self._is_reported = True
        await self._context.troubles.report(TroubleKind.PLATFORM, self._platform.name, detail)
