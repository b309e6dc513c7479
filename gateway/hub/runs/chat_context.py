"""The part of a `RunSpec` that comes from chat: the request, the thread above it, and files."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import TypeVar

import structlog

from backends.text import paragraphs
from gateway.hub.arguments import as_skill_message
from gateway.hub.context import HubContext
from gateway.hub.errors import Rejected
from gateway.hub.policy import limits
from gateway.hub.policy.rights import Rights
from gateway.hub.retry import with_retries
from gateway.hub.runs.thread_url import thread_url
from gateway.hub.runs.turn_files import TurnFiles
from gateway.model.chat import FileRef, Message, Person
from gateway.model.chat_errors import ChatError
from gateway.model.runner import File, Job, Quote, RunSpec
from gateway.model.shared_files import shared_name
from gateway.model.turn import OriginKind, Turn
from gateway.store import conversations, cursors, turns
from gateway.store.sql import Sql
from gateway.text import code

# The jobs in which the agent takes a request in the conversation's own session.
PROMPT_JOBS = frozenset({Job.PROMPT, Job.MEND})
# The jobs that may end in a push.
PUSHING_JOBS = frozenset({Job.PUBLISH, Job.MEND})

_EARLIER_MESSAGES = 50
_EARLIER_FILES = 5
_ATTEMPTS = 3
_UNKNOWN_AUTHOR = Person("", "someone else")
_CHANGES_LEFT_BEHIND = (
    "This task has a checkout of its own. The changes that were made earlier in this thread did "
    "not come along: they stay with the channel."
)
_CHANGES_ARE_NOT_HERE = (
    "(The changes that were made earlier in this thread are not in your checkout, unless they have "
    "been merged. Make them again if this request builds on them.)"
)

T = TypeVar("T")

log = structlog.get_logger()


@dataclass
class ChatReport:
    """What could not be read."""

    problems: list[str] = field(default_factory=list)  # for the top of the answer
    # The next turn must read the thread, because this one could not or, after a restart, may not
    # have.
    owes_thread: bool = True


class ChatContext:
    """Reads one turn's surroundings from its platform. What cannot be read is left out."""

    def __init__(self, context: HubContext, rights: Rights, turn: Turn) -> None:
        self._context = context
        self._platform = context.platform_of(turn.place)
        self._rights = rights
        self._turn = turn
        self._people: dict[str, Person] = {}  # by id
        self.report = ChatReport(owes_thread=False)

    async def add_to(self, spec: RunSpec) -> RunSpec:
        if spec.job is Job.REVIEW:  # its argument names the reviewer, and the spec has that
            return spec
        if spec.job in PUSHING_JOBS:
            url = await thread_url(self._context, self._turn)
            spec = replace(spec, publishing=replace(spec.publishing, thread_url=url))
        text = await self.readable(self._turn.text)
        if spec.job not in PROMPT_JOBS:
            return replace(spec, text=text)
        if spec.needs_skill:
            text = as_skill_message(text)
        spec = replace(spec, text=text)
        if self._turn.origin.kind is OriginKind.ALERT:  # it is stored as its platform sent it
            quotes = [replace(each, text=await self.readable(each.text)) for each in spec.context]
            spec = replace(spec, context=tuple(quotes))

        if message := self._turn.message:
            downloads = TurnFiles(self._context, spec.run_id)
            # With any other origin, the message is only what the answer replies to.
            if self._turn.origin.kind is OriginKind.MESSAGE:
                spec = await self._with_enclosures(spec, message, downloads)
            # Second, so that the request's own files come first under the turn's limit.
            spec = await self._with_thread_above(spec, message, downloads)
        if not (spec.text.strip() or spec.files or spec.context or spec.tickets):
            raise Rejected(
                "\n\n".join(self.report.problems) or "What shall I do? `!help` lists commands."
            )
        if await self._leaves_changes_behind(spec):
            self.report.problems.append(_CHANGES_LEFT_BEHIND)
            spec = replace(spec, text=paragraphs(spec.text, _CHANGES_ARE_NOT_HERE))
        return spec

    async def readable(self, text: str) -> str:
        """As people see it, with names for mentions. If that fails, as the platform sent it."""
        try:
            return await self._ask_platform(lambda: self._platform.readable(text, self._turn.place))
        except ChatError:
            return text

    async def _leaves_changes_behind(self, spec: RunSpec) -> bool:
        """Whether it is a `!task` that takes its thread away from files that were changed there."""
        turn, db = self._turn, self._context.db
        has_url = spec.repository and spec.repository.url
        has_own_checkout = spec.worktree or spec.within_boundary or has_url
        if not has_own_checkout or spec.sessions or turn.starts_thread:
            return False
        if not await db.read(limits.opens_task, self._context.settings, turn):
            return False
        return await db.read(turns.has_changed_files_for_channel, turn.place)

    async def _with_thread_above(
        self, spec: RunSpec, message: Message, downloads: TurnFiles
    ) -> RunSpec:
        unseen = await self._unseen_above(message)
        quotes = []
        for earlier in unseen:
            quotes += await self._quotes_of(earlier)
        attached = [(earlier, reference) for earlier in unseen for reference in earlier.files]
        files = []
        for earlier, reference in attached[-_EARLIER_FILES:]:
            if file := await self._download(downloads, earlier, reference):
                files.append(file)
        return replace(spec, context=(*quotes, *spec.context), files=(*files, *spec.files))

    async def _with_enclosures(
        self, spec: RunSpec, message: Message, downloads: TurnFiles
    ) -> RunSpec:
        """Adds what the request's own message quotes, and its files."""
        quotes = []
        if message.quoted:
            quotes.append(await self._quote_within(message, spec.author))
        text = spec.text
        files = []
        for reference in message.files:
            file = await self._download(downloads, message, reference)
            if not file:
                continue
            is_own_paste = reference.is_paste and not reference.is_quoted
            pasted = await downloads.take_as_text(file) if is_own_paste else None
            if pasted is None:
                files.append(file)
            else:
                text = f"{text}\n\n{pasted}".lstrip("\n")
        return replace(spec, text=text, context=(*spec.context, *quotes), files=tuple(files))

    async def _unseen_above(self, message: Message) -> list[Message]:
        """What people wrote in the thread since the agent last read it."""
        if message.is_top_level:
            return []
        read_up_to = await self._context.db.read(cursors.unread_since, self._turn.place)
        if read_up_to is None:
            return []
        try:
            above = await self._ask_platform(
                lambda: self._platform.above(message, read_up_to, _EARLIER_MESSAGES)
            )
        except ChatError as error:
            self._report_problem("The agent could not read the thread above", error)
            self.report.owes_thread = True
            return []
        return await self._context.db.read(_unseen_among, above, self._turn, read_up_to)

    async def _quotes_of(self, message: Message) -> list[Quote]:
        """Its author's own words, and apart from them what it replies to or forwards."""
        author = await self._author_of(message)
        lines = [message.text]
        lines += [f"[file: {file.name}]" for file in message.files if not file.is_quoted]
        quotes = []
        if text := "\n".join(line for line in lines if line):
            quotes.append(Quote(author.name, await self.readable(text), by_guest=author.is_guest))
        if message.quoted:
            quotes.append(await self._quote_within(message, author.name))
        return quotes

    async def _quote_within(self, message: Message, quoted_by: str) -> Quote:
        """What the message replies to or forwards. A guest may have written it, or brought it."""
        authors = [await self._person(author) for author in message.quoted_authors]
        if message.author != self._turn.requester:
            authors.append(await self._author_of(message))
        by_guest = any(author.is_guest for author in authors)
        return Quote(f"quoted by {quoted_by}", await self.readable(message.quoted), by_guest)

    async def _author_of(self, message: Message) -> Person:
        if message.bot_name:
            return Person(message.author, message.bot_name)
        return await self._person(message.author)

    async def _person(self, user: str) -> Person:
        """If their profile cannot be read, the turn goes on, and takes them for a guest."""
        if user not in self._people:
            try:
                self._people[user] = await self._rights.person(user, self._turn.place, _ATTEMPTS)
            except ChatError:
                self._people[user] = Person.unknown(user)
        return self._people[user]

    def _report_problem(self, what: str, error: ChatError) -> None:
        log.info("part of a request is left out", error=str(error))
        self.report.problems.append(f"{what}: {error.for_people}")

    async def _download(
        self, downloads: TurnFiles, message: Message, reference: FileRef
    ) -> File | None:
        try:
            file = await downloads.download(message, reference)
        except ChatError as error:
            self._report_problem(f"The agent did not get {code(reference.name)}", error)
            return None
        sharer = await self._sharer_of(message, reference)
        if not sharer:
            return file
        return replace(file, name=shared_name(file.name, sharer.name, by_guest=sharer.is_guest))

    async def _sharer_of(self, message: Message, reference: FileRef) -> Person | None:
        """None if the file is the requester's own."""
        if message.author != self._turn.requester:
            author = await self._author_of(message)
            if author.is_guest or not reference.is_quoted:
                return author
        if not reference.is_quoted or reference.quoted_author == self._turn.requester:
            return None
        if reference.quoted_author:
            return await self._person(reference.quoted_author)
        return _UNKNOWN_AUTHOR

    async def _ask_platform(self, request: Callable[[], Awaitable[T]]) -> T:
        return await with_retries(request, attempts=_ATTEMPTS, clock=self._context.clock)


def _unseen_among(db: Sql, above: list[Message], turn: Turn, read_up_to: int) -> list[Message]:
    # Before a `!task` made the thread a conversation, its requests and answers were the channel's.
    own_since = 0 if turn.shares_channel else conversations.get(db, turn.conversation).created_at
    return [
        message
        for message in above
        if message.at > read_up_to
        and (message.at < own_since or _is_unseen(db, message, read_up_to))
    ]


def _is_unseen(db: Sql, message: Message, read_up_to: int) -> bool:
    if message.bot_name and message.id == message.place.thread:
        # The thread is about it, and no recap quotes it: an alert, or a post of our own.
        return read_up_to == 0
    return not message.own and not turns.was_served(db, message)
