"""The part of a `RunSpec` that comes from chat: the request, the thread above it, and files."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from gateway.hub.arguments import as_skill_message
from gateway.hub.context import HubContext
from gateway.hub.errors import Rejected
from gateway.hub.policy.rights import Rights
from gateway.hub.retry import with_retries
from gateway.hub.runs.turn_files import TurnFiles
from gateway.model.chat import ChatError, FileRef, Message, Refused
from gateway.model.runner import File, Job, Quote, RunSpec
from gateway.model.turn import OriginKind, Turn
from gateway.store import cursors, turns
from gateway.store.sql import Sql
from gateway.text import code

_EARLIER_MESSAGES = 50
_EARLIER_FILES = 5
_ATTEMPTS = 3

T = TypeVar("T")


@dataclass
class ChatReport:
    """What could not be read."""

    problems: list[str] = field(default_factory=list)  # for the top of the answer
    owes_thread: bool = False  # the fault may pass, so the next turn should read the thread


class ChatContext:
    """Reads one turn's surroundings from its platform. What cannot be read is left out."""

    def __init__(self, context: HubContext, rights: Rights, turn: Turn) -> None:
        self._context = context
        self._platform = context.platform_of(turn.place)
        self._rights = rights
        self._turn = turn
        self._names: dict[str, str] = {}  # by the person's id
        self.report = ChatReport()

    async def add_to(self, spec: RunSpec) -> RunSpec:
        if spec.job is Job.REVIEW:  # its argument names the reviewer, and the spec has that
            return spec
        text = await self.readable(self._turn.text)
        if spec.job is not Job.PROMPT:
            return replace(spec, text=text)
        if spec.needs_skill:
            text = as_skill_message(text)
        spec = replace(spec, text=text)

        if message := self._turn.message:
            downloads = TurnFiles(self._context, spec.run_id)
            # With any other origin, the message is only what the answer replies to.
            if self._turn.origin.kind is OriginKind.MESSAGE:
                spec = await self._with_enclosures(spec, message, downloads)
            # Second, so that the request's own files come first under the turn's limit.
            spec = await self._with_thread_above(spec, message, downloads)
        if not (spec.text.strip() or spec.files or spec.context):
            raise Rejected(
                "\n\n".join(self.report.problems) or "What shall I do? `!help` lists commands."
            )
        return spec

    async def readable(self, text: str) -> str:
        """As people see it, with names for mentions. If that fails, as the platform sent it."""
        try:
            return await self._ask_platform(lambda: self._platform.readable(text, self._turn.place))
        except ChatError:
            return text

    async def _with_thread_above(
        self, spec: RunSpec, message: Message, downloads: TurnFiles
    ) -> RunSpec:
        unseen = await self._unseen_above(message)
        quotes = [await self._quote(earlier) for earlier in unseen]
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
            quotes.append(Quote(f"quoted by {spec.author}", await self.readable(message.quoted)))
        text = spec.text
        files = []
        for reference in message.files:
            file = await self._download(downloads, message, reference)
            if not file:
                continue
            pasted = await downloads.take_as_text(file) if reference.is_paste else None
            if pasted is None:
                files.append(file)
            else:
                text = f"{text}\n\n{pasted}".lstrip("\n")
        return replace(spec, text=text, context=tuple(quotes), files=tuple(files))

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
            self.report.problems.append(f"The agent could not read the thread above: {error}")
            self.report.owes_thread = not isinstance(error, Refused)
            return []
        return await self._context.db.read(
            lambda db: [earlier for earlier in above if _is_unseen(db, earlier, read_up_to)]
        )

    async def _quote(self, message: Message) -> Quote:
        author = message.bot_name or await self._name_of_author(message)
        lines = [message.text, message.quoted]
        lines += [f"[file: {reference.name}]" for reference in message.files]
        text = "\n".join(line for line in lines if line)
        return Quote(author, await self.readable(text))

    async def _name_of_author(self, message: Message) -> str:
        """Their name, or their id if their profile cannot be read. The turn goes on either way."""
        if message.author not in self._names:
            try:
                person = await self._rights.person(message.author, message.place, _ATTEMPTS)
                self._names[message.author] = person.name
            except ChatError:
                self._names[message.author] = message.author
        return self._names[message.author]

    async def _download(
        self, downloads: TurnFiles, message: Message, reference: FileRef
    ) -> File | None:
        try:
            return await downloads.download(message, reference)
        except ChatError as error:
            self.report.problems.append(f"The agent did not get {code(reference.name)}: {error}")
            return None

    async def _ask_platform(self, request: Callable[[], Awaitable[T]]) -> T:
        return await with_retries(request, attempts=_ATTEMPTS, clock=self._context.clock)


def _is_unseen(db: Sql, message: Message, read_up_to: int) -> bool:
    if message.at <= read_up_to:
        return False
    if message.own:
        # The agent knows its own words. But a thread under one of them is about that one.
        is_first_reading = read_up_to == 0
        return is_first_reading and message.id == message.place.thread
    return not turns.was_served(db, message)
