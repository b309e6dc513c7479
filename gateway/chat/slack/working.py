"""Slack's "is thinking" line under a thread."""

import warnings

import structlog
from cachetools import FIFOCache

from gateway.chat.slack.api import SlackApi, SlackRefused
from gateway.chat.slack.refusals import PLACE_REFUSALS
from gateway.model.chat import Place

log = structlog.get_logger()

# The SDK points to a newer method, which only apps that are declared as agents may call.
warnings.filterwarnings("ignore", message=r"assistant\.threads\.setStatus is deprecated")

SIGN_SECONDS = 120.0

_MAX_THREADS_REMEMBERED = 1000
_CODES_ABOUT_ONE_THREAD = {"invalid_thread_ts", "no_permission", *PLACE_REFUSALS}


class WorkingSign:
    """Nothing depends on the sign, so where Slack refuses it, it is not asked for again."""

    def __init__(self, api: SlackApi) -> None:
        self._api = api
        self._is_refused_everywhere = False
        self._refused_in: FIFOCache[Place, bool] = FIFOCache(_MAX_THREADS_REMEMBERED)

    async def show(self, place: Place, is_working: bool) -> None:
        if not place.thread or self._is_refused_everywhere or place in self._refused_in:
            return
        try:
            await self._api.post(
                "assistant.threads.setStatus",
                channel_id=place.channel,
                thread_ts=place.thread,
                status="is thinking…" if is_working else "",
            )
        except SlackRefused as error:
            log.debug("Slack shows no thinking status", code=error.code)
            if error.code in _CODES_ABOUT_ONE_THREAD:
                self._refused_in[place] = True
            else:
                self._is_refused_everywhere = True
