"""Reads a pull request's new comments, and makes one event of each reviewer's."""

from __future__ import annotations

import asyncio
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from backends.text import clip, paragraphs
from gateway.clock import DAY
from gateway.forge.interface import Comment, CommentKind
from gateway.hub.following import events
from gateway.hub.following.events import Event
from gateway.hub.following.visit import Visit
from gateway.masking import Masker
from gateway.model.forge import PullRequestLink
from gateway.model.runner import RepairTicket
from gateway.store.blockers import Kind
from gateway.text import plain

_MOST_AUTHORS_A_VISIT = 10  # each costs a request, and other pull requests are waiting
_OLDEST_NEWS = 60 * DAY  # the mark of an older comment may have been pruned
_MOST_COMMENTS_SHOWN = 5
_MAX_SHOWN_CHARS = 240
_MOST_TICKETS = 50
_MAX_TICKET_CHARS = 4000
_SUGGESTION = re.compile(r"^(`{3,})suggestion\b.*?(^\1|\Z)", re.MULTILINE | re.DOTALL)


@dataclass
class Reviews:
    events: list[Event] = field(default_factory=list)
    ignored_keys: list[str] = field(default_factory=list)
    revision: str | None = None  # set once these are all of that revision's new comments


async def read(visit: Visit) -> Reviews:
    """Only comments by others who may write to the repository get any further."""
    pull = visit.pull
    if pull.revision and pull.revision == visit.follow.revision:
        return Reviews()
    oldest = max(visit.follow.heeds_from, visit.context.clock.now() - _OLDEST_NEWS)
    comments = await visit.ask(visit.forge.comments, pull.link)
    new = await visit.unheard({_key(each): each for each in comments if each.at >= oldest})
    by_author: defaultdict[str, list[Comment]] = defaultdict(list)
    for comment in new.values():
        by_author[comment.author].append(comment)

    reviews = Reviews()
    account = await visit.ask(visit.forge.account) if new else ""
    for author, theirs in list(by_author.items())[:_MOST_AUTHORS_A_VISIT]:
        if author.casefold() == account.casefold():
            reviews.ignored_keys += map(_key, theirs)
            continue
        may_write = await visit.ask(visit.forge.may_write, pull.link.project, author)
        if may_write:
            masker = visit.context.masker
            reviews.events += await asyncio.to_thread(_events_of, theirs, pull.link, masker)
        else:
            reviews.ignored_keys += map(_key, theirs)
        if may_write is None:
            reviews.events.append(events.unknown_rights(pull.link, author))
    if len(by_author) <= _MOST_AUTHORS_A_VISIT:
        reviews.revision = pull.revision
    return reviews


def _key(comment: Comment) -> str:
    return f"comment:{comment.id}"


def _events_of(comments: Sequence[Comment], link: PullRequestLink, masker: Masker) -> list[Event]:
    """The events for one author's comments. Those up to an approval start no fix by themselves."""
    comments = [
        replace(each, text=masker.mask(each.text), file=each.file and masker.mask(each.file))
        for each in comments
    ]
    approvals = [each.at for each in comments if each.kind is CommentKind.APPROVAL]
    approved_at = max(approvals, default=-1)
    approval = [each for each in comments if each.at <= approved_at]
    later = [each for each in comments if each.at > approved_at]

    found = []
    if approval:
        found.append(replace(_event(approval, link, "approved"), only_on_request=True))
    if any(each.kind is CommentKind.CHANGES_REQUESTED for each in later):
        found.append(_event(later, link, "asked for changes to"))
    elif later:
        found.append(_event(later, link, "commented on"))
    return found


def _event(comments: Sequence[Comment], link: PullRequestLink, verb: str) -> Event:
    written = [each for each in comments if each.text.strip()]
    written.sort(key=lambda each: each.file is not None)  # words about the whole come first
    details = [_shown(each) for each in written[:_MOST_COMMENTS_SHOWN]]
    if len(written) > _MOST_COMMENTS_SHOWN:
        details.append(f"… and {len(written) - _MOST_COMMENTS_SHOWN} more.")
    tickets = _tickets([each for each in written if each.kind is not CommentKind.APPROVAL])
    return Event(
        keys=tuple(map(_key, comments)),
        headline=f"**{plain(comments[0].author)} {verb} {events.named(link)}.**",
        details=paragraphs(*details),
        kind=Kind.REVIEW if tickets else None,
        tickets=tickets,
    )


def _shown(comment: Comment) -> str:
    text = _SUGGESTION.sub("(a suggested change)", comment.text[:_MAX_TICKET_CHARS])
    quotation = f"> {events.as_prose(text, _MAX_SHOWN_CHARS)}"
    if not comment.file:
        return quotation
    place = f"{comment.file}:{comment.line}" if comment.line else comment.file
    return f"{events.linked(plain(place), comment.url)}\n{quotation}"


def _tickets(comments: Sequence[Comment]) -> tuple[RepairTicket, ...]:
    our_line = "A reviewer commented on the pull request. Their name and their words follow."
    tickets = []
    for comment in comments[:_MOST_TICKETS]:
        their_words = f"{comment.author}:\n{clip(comment.text, _MAX_TICKET_CHARS)}"
        tickets.append(
            events.ticket(Kind.REVIEW, our_line, their_words, comment.file, comment.line)
        )
    if (left_out := len(comments) - _MOST_TICKETS) > 0:
        notice = f"{left_out} more comments did not fit here. Say so in your answer."
        tickets.append(events.ticket(Kind.REVIEW, notice, ""))
    return tuple(tickets)
