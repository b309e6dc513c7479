"""How an agent's error reads: what happened and what to do, and then the vendor's words."""

from __future__ import annotations

import re
from datetime import UTC, datetime

from backends.error_words import lines_for_people
from backends.reset_times import reset_time
from backends.text import paragraphs
from backends.types import BackendEventResult, ErrorKind
from gateway.masking import Masker
from gateway.text import time_ahead

_MAX_QUOTED_LINES = 6
_MAX_QUOTED_CHARS = 600
# Adapters add these sentences. The time in them is said in our own part.
_RESET_NOTICE = re.compile(r"(?:The limit resets at|It asks for a wait of) [^\n]* UTC\.")
# How the runtime reports a bug in an adapter. The exception's class is left to the log.
_CRASH = re.compile(r"\AThe \S+ backend failed: \w+: ")

# Each follows the name of a backend.
_WHAT_HAPPENED = {
    ErrorKind.TIMEOUT: "ran out of time",
    ErrorKind.SESSION_LOST: "could not resume its session",
    ErrorKind.AUTH: "is not logged in",
    ErrorKind.RATE_LIMIT: "has reached a usage limit",
    ErrorKind.UNAVAILABLE: "cannot reach its model",
    ErrorKind.MAX_TURNS: "has taken as many steps as one request may",
    ErrorKind.FAILED: "ran into an error",
}
_WHAT_TO_DO = {
    ErrorKind.TIMEOUT: "Ask it to continue.",
    ErrorKind.SESSION_LOST: "Send `!new`, and ask again.",
    ErrorKind.AUTH: "Ask the bot's operator to log it in again.",
    ErrorKind.UNAVAILABLE: "Try again in a few minutes. If it lasts, tell the bot's operator.",
    ErrorKind.MAX_TURNS: "You can let it continue. The limit is `BACKEND_MAX_TURNS`.",
    ErrorKind.FAILED: "Try again. If it happens again, tell the bot's operator.",
}


def explain(failure: BackendEventResult, backend: str, masker: Masker) -> str:
    """The reply of a turn that this error has ended."""
    if failure.advice and failure.advice == failure.response_text:  # the words are all ours
        return failure.advice
    kind = failure.error_kind or ErrorKind.FAILED
    if failure.rejected:
        what_to_do = failure.advice or "Reword it, or send less at once."
        ours = f"**The model's server refused this message.** {what_to_do}"
    else:
        what_to_do = _WHAT_TO_DO.get(kind) or _when_to_try_again(failure)
        ours = f"**{backend} {_WHAT_HAPPENED[kind]}.** {what_to_do} {failure.advice}"
    return paragraphs(ours.strip(), quoted(failure, masker))


def notice_of(failure: BackendEventResult, backend: str, what_follows: str, masker: Masker) -> str:
    """The notice about an error that does not end the run."""
    ours = f"{backend} {_WHAT_HAPPENED[failure.error_kind or ErrorKind.FAILED]}, {what_follows}."
    return paragraphs(f"{ours} {_when_it_resets(failure)}".strip(), quoted(failure, masker))


def limit_resets_at(failure: BackendEventResult) -> int:
    """When a usage limit resets, as a Unix time. 0 if that is not known, or none was reached."""
    if failure.error_kind is not ErrorKind.RATE_LIMIT:
        return 0
    moment = reset_time(failure.response_text, datetime.now(UTC))
    return int(moment.timestamp()) if moment else 0


def quoted(failure: BackendEventResult, masker: Masker) -> str:
    """The vendor's words as a short quotation.

    They are masked first, since a cut can hide a secret.
    """
    theirs = _RESET_NOTICE.sub("", failure.response_text.removesuffix(failure.advice))
    theirs = _CRASH.sub("It crashed: ", theirs)
    lines = lines_for_people(masker.mask(theirs))
    lines = masker.mask("\n".join(lines)).splitlines()  # JSON's escapes may have hidden one
    if len(lines) > _MAX_QUOTED_LINES:  # a program's last words often say the most
        half = _MAX_QUOTED_LINES // 2
        lines = [*lines[:half], "…", *lines[-half:]]
    room = _MAX_QUOTED_CHARS // max(len(lines), 1)
    if sum(map(len, lines)) > _MAX_QUOTED_CHARS:
        lines = [_whole_words(line, room) for line in lines]
    return "\n".join(f"> {line}" for line in lines)


def _whole_words(line: str, limit: int) -> str:
    """Cut the line between words, since half a path would not be recognised and shortened later."""
    if len(line) <= limit:
        return line
    return f"{line[:limit].rsplit(' ', 1)[0]} …"


def _when_to_try_again(failure: BackendEventResult) -> str:
    return _when_it_resets(failure) or "It did not say when the limit resets. Try again later."


def _when_it_resets(failure: BackendEventResult) -> str:
    if not (seconds := limit_resets_at(failure)):
        return ""
    moment = datetime.fromtimestamp(seconds, UTC)
    return f"The limit resets {time_ahead(moment, datetime.now(UTC))}."
