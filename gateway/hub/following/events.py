"""What a thread hears of its pull request, and the simpler of those notices."""

from __future__ import annotations

from dataclasses import dataclass
from urllib.parse import quote

from backends.text import paragraphs
from gateway.forge.interface import PullRequest, PullState
from gateway.model.forge import PullRequestLink
from gateway.model.runner import RepairTicket
from gateway.store.blockers import Kind
from gateway.store.pull_requests import FOLLOWED_DAYS, Follow
from gateway.text import code, escaped, one_line, plain, visible, visible_prose

_MAX_URL_CHARS = 500
_MAX_NAME_CHARS = 100


@dataclass(frozen=True, kw_only=True)
class Event:
    """The texts are Markdown."""

    keys: tuple[str, ...]  # each is dealt with once for a pull request
    headline: str
    details: str = ""
    kind: Kind | None = None  # set if it has tickets
    tickets: tuple[RepairTicket, ...] = ()  # `fixing.take` numbers them
    only_on_request: bool = False  # the agent gets its tickets only if a person says so
    notifies: bool = True


def named(link: PullRequestLink) -> str:
    return f"[#{link.number}]({link.url})"


def linked(markdown: str, url: str) -> str:
    """Whoever reports a check chooses its address, so that may be anything."""
    if not url.startswith(("https://", "http://")) or len(url) > _MAX_URL_CHARS:
        return markdown
    return f"[{markdown}]({quote(url, safe=':/?#&=%+,;@', errors='replace')})"


def as_code(name: str) -> str:
    return code(visible(one_line(name, _MAX_NAME_CHARS)))


def as_prose(text: str, limit: int) -> str:
    """An outsider's words on one line, with no markup of their own."""
    return escaped(visible_prose(one_line(text, limit)))


def ticket(
    kind: Kind, our_line: str, their_words: str, file: str | None = None, line: int | None = None
) -> RepairTicket:
    """The agent reads all but a ticket's first line as a quotation."""
    message = f"{our_line}\n{their_words}"
    return RepairTicket(issue_id="", kind=kind.value, message=message, file=file, line=line)


def conflict(pull: PullRequest) -> Event:
    instruction = (
        "The branch conflicts with the base branch, which is named below. "
        "Merge that in, and resolve the conflicts."
    )
    return Event(
        keys=(f"conflict:{pull.head}",),
        headline=f"**{named(pull.link)} has a conflict** with {as_code(pull.base)}.",
        kind=Kind.CONFLICT,
        tickets=(ticket(Kind.CONFLICT, instruction, pull.base),),
    )


def ending(pull: PullRequest) -> Event:
    if pull.state is PullState.MERGED:
        headline = f"**{named(pull.link)} was merged** into {as_code(pull.base)}."
    else:
        headline = f"**{named(pull.link)} was closed** without a merge."
    return Event(keys=(f"{pull.state}:{pull.head}",), headline=headline)


def expiry(follow: Follow) -> Event:
    return Event(
        keys=(f"expired:{follow.pushed_at}",),
        headline=(
            f"I have stopped following {named(follow.link)}, after {FOLLOWED_DAYS} days without "
            "a push from here. The next `!pr` starts it again."
        ),
        notifies=False,
    )


def unknown_rights(link: PullRequestLink, login: str) -> Event:
    return Event(
        keys=(f"unknown rights:{login}",),
        headline=f"**I am ignoring what {plain(login)} writes on {named(link)}.**",
        details=(
            "I am not allowed to see whether they may write to the repository. "
            "Make the bot's account an admin of the repository to change that."
        ),
    )


def no_access(follow: Follow, masked_cause: str, *, has_workers: bool) -> Event:
    cause = as_prose(masked_cause.replace("`", ""), 500)
    why = "The bot's own machine needs access to the repository, though workers do the pushing."
    return Event(
        keys=("no access",),
        headline=f"**I cannot follow {named(follow.link)},** so you may not hear of it here.",
        details=paragraphs(cause, why if has_workers else "", "I will keep trying."),
    )
