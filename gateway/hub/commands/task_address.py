"""Reads the address in `!task ADDRESS [TEXT]`, as each platform writes a link."""

from __future__ import annotations

import re
from dataclasses import dataclass

from gateway.hub.commands.parse import asks_for_thread, parse
from gateway.hub.policy.repository_picks import find_picks
from gateway.model.turn import OriginKind, Turn, TurnKind
from gateway.settings import Settings

_URL = r"https?://[^\s<>|`()]+"
_OPENING_ADDRESS = re.compile(
    rf"""
    `? (?:
        < (?P<in_angles> {_URL} ) (?: \| [^<>]* )? >
        | \[ [^\[\]]* \] \( <? (?P<in_markdown> {_URL} ) >? \)
        | (?P<bare> {_URL} )
    ) `?
    (?P<rest> .* )
    """,
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
_PUNCTUATION = ".,:;!?"
_PULL_REQUEST_PATH = re.compile(r"/(pulls?|merge_requests|pull-requests)/\d+")


@dataclass(frozen=True, kw_only=True)
class TaskAddress:
    url: str
    has_text: bool  # a request follows it
    names_repository: bool  # the message has a `repo:NAME` too


def task_address(settings: Settings, turn: Turn) -> TaskAddress | None:
    """None unless the turn is a `!task` that opens with what looks like a pull request."""
    message = turn.message
    if not message or turn.origin.kind is not OriginKind.MESSAGE:
        return None
    typed = parse(message.text)
    if turn.kind is not TurnKind.PROMPT or not asks_for_thread(typed):
        return None
    picks = find_picks(typed.text, settings.repository_named)
    found = _OPENING_ADDRESS.match(picks.request)
    if not found:
        return None
    url = found["in_angles"] or found["in_markdown"] or found["bare"].rstrip(_PUNCTUATION)
    if not _PULL_REQUEST_PATH.search(url):
        return None
    return TaskAddress(
        url=url,
        has_text=bool(found["rest"].strip().strip(_PUNCTUATION)),
        names_repository=bool(picks.names),
    )
