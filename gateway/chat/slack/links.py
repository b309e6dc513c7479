"""Finds the thread that a link or a timestamp means."""

from __future__ import annotations

import re
from urllib.parse import parse_qs

from gateway.chat.slack.ids import NAME, to_timestamp
from gateway.model.chat import Place

_CHANNEL = r"(?P<channel>[CDG][A-Z0-9]{2,20})"
_TIMESTAMP = r"[0-9]{10}\.[0-9]{6}"
_SITE = r"https://(?:[a-z0-9-]+\.)+slack(?:-gov)?\.com"
_COPIED_LINK = re.compile(
    rf"{_SITE}/archives/{_CHANNEL}/p(?P<microseconds>[0-9]{{16}})/?(?:\?(?P<query>[^#]*))?(?:#.*)?"
)
_ADDRESS_IN_A_BROWSER = re.compile(
    rf"{_SITE}/client/\w+/\w+/thread/{_CHANNEL}-(?P<thread>{_TIMESTAMP})/?(?:[?#].*)?"
)


def thread_at(reference: str, here: Place) -> Place | None:
    if re.fullmatch(_TIMESTAMP, reference):
        return Place(NAME, here.channel, reference)
    if link := _ADDRESS_IN_A_BROWSER.fullmatch(reference):
        return Place(NAME, link["channel"], link["thread"])
    if link := _COPIED_LINK.fullmatch(reference):
        # A reply's link names its thread. Any other message is the first of its own.
        thread, *_ = parse_qs(link["query"] or "").get("thread_ts", [""])
        if not re.fullmatch(_TIMESTAMP, thread):
            thread = to_timestamp(int(link["microseconds"]))
        return Place(NAME, link["channel"], thread)
    return None
