"""What one run shows while it works. No text leaves here before its secrets are masked."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, contextmanager
from dataclasses import dataclass, replace
from itertools import count

import structlog

from backends.text import clip, paragraphs
from backends.types import Decision, Folders, Question, ToolState, ToolStatus
from gateway.host.feed import ChangeFeed
from gateway.host.outgoing import MAX_CARD_CHARS, Outgoing
from gateway.host.passages import Passages
from gateway.interrupt import Interrupt
from gateway.masking import Masker
from gateway.masking.short_paths import ShortPaths
from gateway.model.connections import is_connection
from gateway.model.publishing import PublishRequest
from gateway.model.runner import (
    AgentSession,
    ApprovalRequest,
    Charge,
    ChatToolRequest,
    Login,
    Outcome,
    Progress,
    RunLost,
    ToolRecord,
)

log = structlog.get_logger()

LATEST_TOOLS = 50  # tool calls in a snapshot, besides older ones that still run
LATEST_PASSAGES = 5  # in a snapshot
TAIL_CHARS = 1_500  # of the streaming text, in a snapshot
_KEPT_STREAM_CHARS = 20_000  # enough to recognise a secret that the tail starts inside
_MAX_NOTICE_CHARS = 4_000
_MAX_RECORDED_COMMAND_CHARS = 8_000
_MAX_RECORDED_DETAIL_CHARS = 1_000
_SLOW_STORE_SECONDS = 1


@dataclass(frozen=True)
class _WaitingRequest:
    request: ApprovalRequest
    decision: asyncio.Future[Decision]


@dataclass(frozen=True)
class OwnCommand:
    """A command of the operator's, which the host runs."""

    name: str  # such as "the set-up command"
    line: str


class RunProgress:
    """Stands between a job and the runner.

    The job reports here what it does, and asks people for decisions. The runner watches the
    snapshots, brings the answers, and fires `stop` when a person stops the run.
    """

    def __init__(self, host: str, masker: Masker, *, lends_slot: bool = False) -> None:
        self.stop = Interrupt()
        # A job can set these, to hear of each state of a tool call, unmasked, and of each moment
        # at which `waits_for_person` may have changed.
        self.on_tool_call: Callable[[ToolRecord], None] = lambda record: None
        self.on_waiting: Callable[[], None] = lambda: None
        self.own_command: OwnCommand | None = None  # the one that is running
        self._project = ""
        self._host = host
        self._outgoing = Outgoing(masker)
        self._feed = ChangeFeed()
        self._step = ""
        self._blocked_by = ""
        self._is_retrying = False
        self._lends_slot = lends_slot
        self._slot_request = ""
        self._slot_granted = asyncio.Event()
        self._streamed = ""
        self._passages = Passages(self._outgoing.piece)
        self._session: AgentSession | None = None
        self.session_ids: set[str] = set()  # all that the conversation has used in this run
        self._lost_sessions: list[str] = []
        self._tools: dict[str, ToolRecord] = {}
        self._waiting: dict[str, _WaitingRequest] = {}
        self._chat_requests: dict[ChatToolRequest, asyncio.Future[Decision]] = {}
        self._request_numbers = count(1)
        self._notices: list[str] = []
        self._held_notices: list[str] = []
        self._charges: list[Charge] = []
        self._open_charge: Charge | None = None  # of the call that is under way
        self._logins: dict[str, Login] = {}  # by backend
        self._outcome: Outcome | None = None
        self._abandoned = False

    # The job's side.

    @property
    def tools(self) -> tuple[ToolRecord, ...]:
        """Every tool call of the run so far."""
        return tuple(self._tools.values())

    @property
    def notices(self) -> tuple[str, ...]:
        return tuple(self._notices)

    @property
    def waits_for_person(self) -> bool:
        return bool(self._waiting)

    @property
    def spent_usd(self) -> float:
        """The known cost of the run's calls that have ended."""
        return sum(charge.usage.cost_usd or 0 for charge in self._charges)

    def step(self, text: str) -> None:
        """Say what the run is doing now."""
        self._step = self._outgoing.for_people(text)
        self._feed.publish()

    def work_on(self, project: str) -> None:
        """Name the repository or the folder, for cards."""
        self._project = self._outgoing.masked(project)

    def work_in(self, folders: Folders) -> None:
        """Name the run's folders.

        Later tool calls carry them, so that their paths can be shortened.
        """
        self._outgoing.folders = Folders(
            directory=self._outgoing.masked(folders.directory),
            real_directory=self._outgoing.masked(folders.real_directory),
            attachments=self._outgoing.masked(folders.attachments),
        )

    def shorten_paths(self, short_paths: ShortPaths) -> None:
        """Shorten paths in all that is said to people from now on."""
        self._outgoing.short_paths = short_paths

    @contextmanager
    def running(self, name: str, command: str) -> Iterator[None]:
        """Say that a command of the operator's runs, so that a connection's card can name it."""
        self.own_command = OwnCommand(name, command)
        try:
            yield
        finally:
            self.own_command = None

    def blocked(self, reason: str) -> None:
        """Say why the run waits. Call `regain_slot` before it goes on."""
        self._blocked_by = reason
        self._feed.publish()

    def retrying(self) -> None:
        """Say that the agent waits to try its model again, until `recovered` or the call's end."""
        self._is_retrying = True
        self._passages.drop_unfinished()
        self._feed.publish()

    def recovered(self) -> None:
        """Say that the agent works again. If it was retrying, ask the hub for the run's slot back.

        This does not wait for the slot, since the call's time limit would run on meanwhile.
        """
        if self._is_retrying:
            self._request_slot()

    async def regain_slot(self) -> None:
        """Wait until the run has its slot. The hub lends that to others while the run waits."""
        if self._blocked_by or self._is_retrying or self._waiting:
            self._request_slot()
        if self._slot_request:
            await self._slot_granted.wait()

    def notice(self, text: str) -> None:
        """Post a remark of the host's to the thread."""
        self._notices.append(clip(self._outgoing.for_people(text), _MAX_NOTICE_CHARS))
        self._feed.publish()

    def notice_with_answer(self, text: str) -> None:
        """Put a remark at the start of the answer, so that a silent run posts neither."""
        if text not in self._held_notices:
            self._held_notices.append(text)

    def note(self, text: str) -> None:
        """Post the agent's own words, which may be as long as an answer."""
        self._notices.append(clip(self._outgoing.for_people(text), MAX_CARD_CHARS))
        self._feed.publish()

    def stream(self, text: str) -> None:
        self._streamed = (self._streamed + text)[-_KEPT_STREAM_CHARS:]
        self._passages.add(text)
        self._feed.publish_soon()

    def use_session(self, session: AgentSession | None) -> None:
        """Name the session in which the conversation goes on."""
        if session:
            self.session_ids.add(session.id)
        if session != self._session:
            self._session = session
            self._feed.publish_soon()

    def lose_session(self, backend: str) -> None:
        """Have the hub forget the session that it has stored for this backend."""
        self._lost_sessions.append(backend)

    def login(self, login: Login) -> None:
        """Say that a backend's login was refused, or that it worked."""
        refusal = clip(self._outgoing.masked(login.refusal), _MAX_RECORDED_DETAIL_CHARS)
        self._logins[login.backend] = replace(login, refusal=refusal)
        if refusal:  # the agent may go on retrying for long
            self._feed.publish()

    def record(self, record: ToolRecord) -> None:
        """Add a tool call, or replace its earlier state."""
        self.on_tool_call(record)
        masked = self._outgoing.tool_call(record.call)
        shortened = replace(
            masked,
            command=clip(masked.command, _MAX_RECORDED_COMMAND_CHARS),
            detail=clip(masked.detail, _MAX_RECORDED_DETAIL_CHARS),
        )
        if masked.id not in self._tools and not masked.by_subagent and not is_connection(masked):
            self._passages.end_before(masked.id)
        self._tools[masked.id] = replace(
            record, call=shortened, by=self._outgoing.masked(record.by)
        )
        self._feed.publish()

    def spending(self, charge: Charge) -> None:
        """Show what the call under way has spent so far, so that a kill does not lose its cost."""
        self._open_charge = charge
        self._feed.publish_soon()

    def charge(self, charge: Charge) -> None:
        """End a call, with its final cost."""
        self._charges.append(charge)
        self._open_charge = None
        self._streamed = ""
        self._passages.drop_unfinished()
        self.recovered()
        self._feed.publish()

    async def ask(
        self,
        subject: ToolState | Question,
        directory: str,
        fingerprint: str,
        grant: str = "",
        publish: PublishRequest | None = None,
        outside: tuple[tuple[str, str], ...] = (),
        former_fingerprints: tuple[str, ...] = (),
    ) -> Decision:
        """Show a request until a person decides it. Cancelling this withdraws the request."""
        grant_holds_a_secret = self._outgoing.masked(grant) != grant
        request = ApprovalRequest(
            id=str(next(self._request_numbers)),
            subject=self._outgoing.subject(subject),
            directory=directory,
            fingerprint=fingerprint,
            grant="" if grant_holds_a_secret else grant,
            publish=self._outgoing.publish_request(publish) if publish else None,
            project=self._project,
            outside=tuple(
                (self._outgoing.masked(path), self._outgoing.masked(end)) for path, end in outside
            ),
            asker=self.own_command.name if self.own_command else "",
            former_fingerprints=former_fingerprints,
        )
        waiting = _WaitingRequest(request, asyncio.get_running_loop().create_future())
        self._waiting[request.id] = waiting
        self.on_waiting()
        self._feed.publish()
        try:
            return await waiting.decision
        finally:
            del self._waiting[request.id]
            self.on_waiting()
            self._feed.publish()

    async def ask_hub(self, tool: str, arguments: str) -> Decision:
        """Have the hub carry out a tool call that needs the chat."""
        request = ChatToolRequest(
            f"chat-{next(self._request_numbers)}", tool, self._outgoing.masked(arguments)
        )
        self._chat_requests[request] = asyncio.get_running_loop().create_future()
        self._feed.publish()
        try:
            return await self._chat_requests[request]
        finally:
            del self._chat_requests[request]
            self._feed.publish()

    async def flush(self) -> None:
        """Wait until the hub has stored all that was reported. Call it before a tool call acts."""
        warning = asyncio.get_running_loop().call_later(_SLOW_STORE_SECONDS, _warn_of_slow_store)
        try:
            await self._feed.wait_until_handled()
        finally:
            warning.cancel()

    # The runner's side.

    async def watch(self) -> AsyncGenerator[Progress | Outcome]:
        """Yield snapshots and then the outcome. Raise `RunLost` if the run is abandoned."""
        async with aclosing(self._feed.changes()) as changes:
            async for _ in changes:
                if self._outcome:
                    yield self._outcome
                    return
                if self._abandoned:
                    raise RunLost
                yield self._snapshot()

    def answer(self, request_id: str, decision: Decision) -> None:
        if request_id == self._slot_request and not self._slot_granted.is_set():
            self._slot_granted.set()
            # The tool calls that waited are recorded first, or the hub would lend the slot again.
            asyncio.get_running_loop().call_soon(self._end_slot_request)
        waiting = self._waiting.get(request_id)
        if waiting and not waiting.decision.done():
            waiting.decision.set_result(decision)
        for request, result in self._chat_requests.items():
            if request.id == request_id and not result.done():
                result.set_result(decision)

    def finish(self, outcome: Outcome) -> None:
        """Publish the job's outcome, together with all that was gathered here."""
        if self._abandoned:
            return
        text = self._outgoing.masked(outcome.text)
        if self._held_notices:
            text = paragraphs(*map(self._outgoing.masked, self._held_notices), text)
        self._outcome = replace(
            outcome,
            text=text if outcome.is_verbatim else self._outgoing.shortened(text),
            host=self._host,
            session=self._session,
            lost_sessions=tuple(self._lost_sessions),
            tools=self.tools,
            passages=tuple(self._passages.kept),
            notices=tuple(self._notices),
            charges=tuple(self._charges),
            logins=tuple(self._logins.values()),
            changed=tuple(map(self._outgoing.masked, outcome.changed)),
            tickets=tuple(map(self._outgoing.ticket, outcome.tickets)),
        )
        self._feed.publish()

    def abandon(self) -> None:
        """Show nothing more, so that the last snapshot says what was under way."""
        self._abandoned = True
        self._feed.publish()

    def _request_slot(self) -> None:
        self._blocked_by = ""
        self._is_retrying = False
        if self._lends_slot and not self._slot_request:
            self._slot_request = f"slot-{next(self._request_numbers)}"
            self._slot_granted.clear()
        self._feed.publish()

    def _end_slot_request(self) -> None:
        self._slot_request = ""
        self._feed.publish()

    def _snapshot(self) -> Progress:
        charges = list(self._charges)
        if self._open_charge:
            charges.append(self._open_charge)
        return Progress(
            host=self._host,
            blocked=self._blocked_by,
            step=self._step,
            text=self._outgoing.tail(self._streamed, TAIL_CHARS),
            session=self._session,
            tools=self._latest_and_running_tools(),
            passages=tuple(self._passages.kept[-LATEST_PASSAGES:]),
            requests=tuple(waiting.request for waiting in self._waiting.values()),
            chat_requests=tuple(self._chat_requests),
            is_retrying=self._is_retrying,
            slot_request=self._slot_request,
            notices=tuple(self._notices),
            charges=tuple(charges),
            logins=tuple(self._logins.values()),
        )

    def _latest_and_running_tools(self) -> tuple[ToolRecord, ...]:
        records = self.tools
        older = records[:-LATEST_TOOLS]
        running = [record for record in older if record.call.status is ToolStatus.RUNNING]
        return (*running, *records[-LATEST_TOOLS:])


def _warn_of_slow_store() -> None:
    """Only the log can tell of this, since the watcher that would show it is what we wait for."""
    log.warning("a tool call waits until it is stored; the database or Temporal is slow")
