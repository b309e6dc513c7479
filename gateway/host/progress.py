"""What one run shows while it works. Everything is masked on its way in."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import replace

from backends.text import clip, well_formed
from backends.types import Decision, Question, ToolState, ToolStatus
from gateway.host.interrupt import Interrupt
from gateway.masking import Masker
from gateway.model.runner import (
    AgentSession,
    ApprovalRequest,
    Charge,
    Outcome,
    Progress,
    RunLost,
    ToolRecord,
)

TAIL = 1_500
LATEST_TOOLS = 50
MAX_CARD = 200_000  # characters of a diff, a plan or a note
_TAIL_SOURCE = 20_000  # enough before the tail to recognise a secret that it starts inside
_SOON_SECONDS = 0.1
_WATCHER_SECONDS = 1


class RunProgress:
    def __init__(self, host: str, masker: Masker) -> None:
        self.stop = Interrupt()
        self.session: AgentSession | None = None
        self.lost_sessions: list[str] = []
        self._host, self._masker = host, masker
        self._step = self._blocked = self._text = ""
        self._tools: dict[str, ToolRecord] = {}
        self._requests: dict[str, tuple[ApprovalRequest, asyncio.Future[Decision]]] = {}
        self._notices: list[str] = []
        self._charges: list[Charge] = []
        self._spending: Charge | None = None
        self._outcome: Outcome | None = None
        self._abandoned = False
        self._version = self._seen = self._watchers = self._asked = 0
        self._changed = asyncio.Event()
        self._caught_up = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None

    @property
    def tools(self) -> tuple[ToolRecord, ...]:
        return tuple(self._tools.values())

    def step(self, text: str) -> None:
        self._step = self._mask(text)
        self._publish()

    def blocked(self, reason: str) -> None:
        """The hub gives a blocked run's slot to another."""
        self._blocked = reason
        self._publish()

    def notice(self, text: str) -> None:
        self._notices.append(clip(self._mask(text), 4_000))
        self._publish()

    def note(self, text: str) -> None:
        """The agent's own words, which may be as long as an answer."""
        self._notices.append(clip(self._mask(text), MAX_CARD))
        self._publish()

    def stream(self, text: str) -> None:
        self._text = (self._text + text)[-_TAIL_SOURCE:]
        self._publish_soon()

    def use_session(self, session: AgentSession | None) -> None:
        if session != self.session:
            self.session = session
            self._publish_soon()

    def record(self, record: ToolRecord) -> None:
        call = self._masked_call(record.call)
        brief = replace(call, command=clip(call.command, 8_000), detail=clip(call.detail, 1_000))
        self._tools[call.id] = replace(record, call=brief, by=self._mask(record.by))
        self._publish()

    def spending(self, charge: Charge) -> None:
        """The call under way, so that a kill does not lose its cost."""
        self._spending = charge
        self._publish_soon()

    def charge(self, charge: Charge) -> None:
        self._charges.append(charge)
        self._spending, self._text = None, ""
        self._publish()

    async def ask(
        self, subject: ToolState | Question, directory: str, fingerprint: str, grant: str = ""
    ) -> Decision:
        mask = self._mask
        if isinstance(subject, Question):
            text, choices = clip(mask(subject.text), MAX_CARD), tuple(map(mask, subject.choices))
            subject = replace(subject, text=text, choices=choices)
        else:
            subject = self._masked_call(subject)
        self._asked += 1
        request = ApprovalRequest(
            id=str(self._asked),
            subject=subject,
            directory=directory,
            fingerprint=fingerprint,
            grant=grant if mask(grant) == grant else "",
        )
        answer: asyncio.Future[Decision] = asyncio.get_running_loop().create_future()
        self._requests[request.id] = (request, answer)
        self._publish()
        try:
            return await answer
        finally:
            del self._requests[request.id]
            self._publish()

    def answer(self, request_id: str, decision: Decision) -> None:
        if (waiting := self._requests.get(request_id)) and not waiting[1].done():
            waiting[1].set_result(decision)

    async def flush(self) -> None:
        """Let the watcher store what it has been shown, before a call changes anything."""
        version = self._version
        with suppress(TimeoutError):
            async with asyncio.timeout(_WATCHER_SECONDS):
                while self._watchers and self._seen < version:
                    self._caught_up.clear()
                    await self._caught_up.wait()

    def finish(self, outcome: Outcome) -> None:
        if self._abandoned:
            return
        mask = self._mask
        self._outcome = replace(
            outcome,
            text=mask(outcome.text),
            host=self._host,
            session=self.session,
            lost_sessions=tuple(self.lost_sessions),
            tools=self.tools,
            notices=tuple(self._notices),
            charges=tuple(self._charges),
            changed=tuple(map(mask, outcome.changed)),
            tickets=tuple(
                replace(
                    t,
                    message=mask(t.message),
                    file=t.file and mask(t.file),
                    hint=t.hint and mask(t.hint),
                )
                for t in outcome.tickets
            ),
        )
        self._publish()

    def abandon(self) -> None:
        """Show nothing more, so that the last snapshot says what was under way."""
        self._abandoned = True
        self._publish()

    async def watch(self) -> AsyncGenerator[Progress | Outcome]:
        self._watchers += 1
        shown = 0
        try:
            while True:
                while shown == self._version:
                    self._changed.clear()
                    await self._changed.wait()
                if self._outcome:
                    yield self._outcome
                    return
                if self._abandoned:
                    raise RunLost
                shown = self._version
                yield self._snapshot()
                self._seen = max(self._seen, shown)
                self._caught_up.set()
        finally:
            self._watchers -= 1
            self._caught_up.set()

    def _publish_soon(self) -> None:
        """With the next tool call at the latest. A turn that ends first saves the hub a commit."""
        if not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_SOON_SECONDS, self._publish)

    def _publish(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        self._version += 1
        self._changed.set()

    def _snapshot(self) -> Progress:
        old = len(self._tools) - LATEST_TOOLS
        return Progress(
            host=self._host,
            blocked=self._blocked,
            step=self._step,
            text=well_formed(self._masker.mask_tail(self._text, TAIL)) if self._text else "",
            session=self.session,
            tools=tuple(
                record
                for index, record in enumerate(self._tools.values())
                if index >= old or record.call.status is ToolStatus.RUNNING
            ),
            requests=tuple(request for request, _ in self._requests.values()),
            notices=tuple(self._notices),
            charges=(*self._charges, *filter(None, [self._spending])),
        )

    def _mask(self, text: str) -> str:
        return text and well_formed(self._masker.mask(text))

    def _masked_call(self, call: ToolState) -> ToolState:
        mask = self._mask
        return replace(
            call,
            name=mask(call.name),
            command=mask(call.command),
            directory=mask(call.directory),
            paths=tuple(map(mask, call.paths)),
            detail=clip(mask(call.detail), MAX_CARD),
            by_subagent=clip(mask(call.by_subagent), 1_000),
        )
