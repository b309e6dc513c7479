"""Decides connections while a run is under way, with one card for each unknown host."""

from __future__ import annotations

import asyncio
import hashlib
from dataclasses import dataclass, replace

from backends.text import clip
from backends.types import Access, Decision, ToolKind, ToolState, ToolStatus
from gateway.host.network.admission import Destination, Resolve
from gateway.host.network.hosts.host_audit import HostAudit
from gateway.host.network.hosts.host_news import HostNews
from gateway.host.network.hosts.permits import Permits, host_grants
from gateway.host.network.hosts.verdicts import WITHDRAWN, Unpermitted, Verdict, look_up_and_judge
from gateway.host.progress import RunProgress
from gateway.model.connections import HostGrant, Reach, connection, is_connection, target_of
from gateway.model.runner import Job, RunSpec, ToolRecord
from gateway.tool_text.commands import short_command

HOLD_SECONDS = 100.0  # most clients, and most agents' shells, give up soon after
# The most unknown hosts that one run may look up, and the most cards that it may open for them.
MAX_UNKNOWN_HOSTS = 10
_MAX_COMMAND_CHARS = 2_000
_CARD_ID_PREFIX = "host-card:"

_UNANSWERED = Verdict(
    False, "nobody yet", "a person has been asked to allow it, and has not answered yet"
)
_HUNG_UP = Verdict(False, "hung up during the lookup")
_RUN_ENDED = Verdict(False, WITHDRAWN, "the turn ended before anyone allowed it")
_DENIED_EARLIER = Verdict(False, "denied earlier in the turn", "it was denied earlier in this turn")
_TOO_MANY = Verdict(
    False,
    "too many unknown hosts",
    f"this turn has already tried {MAX_UNKNOWN_HOSTS} hosts that were not allowed",
)


@dataclass(frozen=True)
class _OpenCard:
    request: ToolState
    task: asyncio.Task[None]


class RunHosts:
    """Made by `ConversationHosts.during_run`."""

    def __init__(self, spec: RunSpec, progress: RunProgress, permits: Permits) -> None:
        self.news = HostNews()
        self.cards_answered = 0
        self._access = spec.access
        if spec.job in (Job.REVIEW, Job.COMPACT):
            self._access = spec.access.within(Access.READ_ONLY)
        self._progress = progress
        self._permits = permits
        self._audit = HostAudit("host")
        self._has_ended = False
        self._cards_opened = 0
        # These three are keyed by the host as `target_of` names it.
        self._unknown: set[str] = set()
        self._open_cards: dict[str, _OpenCard] = {}
        self._denied = {grant.target: _DENIED_EARLIER for grant in host_grants(spec.denied_hosts)}
        self._recall_cards(spec.interrupted or ())

    @property
    def may_ask(self) -> bool:
        return self._access not in (Access.NONE, Access.READ_ONLY)

    @property
    def has_open_card(self) -> bool:
        return bool(self._open_cards)

    async def decide_connection(self, destination: Destination, resolve: Resolve) -> Verdict:
        """Keeps the connection waiting for at most `HOLD_SECONDS`.

        The host's card stays open after that, and also if the program hangs up.
        """
        target = target_of(destination.host, destination.port)
        try:
            async with asyncio.timeout(HOLD_SECONDS):
                verdict = await self._decide(destination, resolve, self._running_commands())
        except TimeoutError:
            return _UNANSWERED
        if verdict.allowed:
            self.news.connected(target)
        else:
            self.news.refused(target, verdict.reason)
        return verdict

    async def decide_fetch(self, destination: Destination, resolve: Resolve, url: str) -> Verdict:
        """Decide a tool call that fetches a URL.

        Unlike a connection, it waits for as long as its card is open. It makes no news either,
        since the tool's result gives the agent the reason.
        """
        return await self._decide(destination, resolve, clip(url, _MAX_COMMAND_CHARS))

    async def wait_for_cards(self) -> None:
        """Wait until no card is open. The agent's call has ended, so each answer becomes news."""
        while self._open_cards:
            for target in self._open_cards:
                self.news.awaited(target)
            await asyncio.wait([card.task for card in self._open_cards.values()])

    async def end(self) -> None:
        """Withdraw the open cards, which refuses the connections that they hold."""
        self._has_ended = True
        cards = list(self._open_cards.values())
        self._open_cards.clear()
        for card in cards:
            card.task.cancel()
            self._record_answer(card.request, allowed=False, by=WITHDRAWN)
        if cards:
            await asyncio.wait([card.task for card in cards])

    async def _decide(self, destination: Destination, resolve: Resolve, command: str) -> Verdict:
        target = target_of(destination.host, destination.port)
        try:
            while True:
                found = await self._judge(destination, resolve)
                if isinstance(found, Verdict):
                    self._record(destination, found, command)
                    return found
                if self._has_ended:
                    return _RUN_ENDED
                card = self._open_cards.get(target) or self._open_card(destination, found, command)
                # Then judge again: the card may be from a time when the name pointed elsewhere.
                await asyncio.wait([card.task])
        except asyncio.CancelledError:
            if target in self._open_cards:
                self.news.missed(target)
            elif not self._permits.allowing(destination, Reach.PUBLIC):
                # The lookup has sent the name out, so the audit must have it.
                self._record(destination, _HUNG_UP, command)
            raise

    def _record(self, destination: Destination, verdict: Verdict, command: str) -> None:
        record = self._audit.record_if_new(destination, verdict, command)
        if record and not self._has_ended:
            self._progress.record(record)

    async def _judge(self, destination: Destination, resolve: Resolve) -> Verdict | Unpermitted:
        target = target_of(destination.host, destination.port)
        if not self._permits.allowing(destination, Reach.PUBLIC):
            if refusal := self._why_not_ask(target):
                return refusal
            self._unknown.add(target)
        found = await look_up_and_judge(destination, resolve, self._permits)
        if isinstance(found, Unpermitted):
            return self._why_not_ask(target) or found
        return found

    def _why_not_ask(self, target: str) -> Verdict | None:
        """The refusal of a host that may not be put on a card. None if it may."""
        if not self.may_ask:
            reason = f"it is not an allowed host, and nobody is asked under {self._access} access"
            return Verdict(False, f"{self._access} access", reason)
        if target in self._denied:
            return self._denied[target]
        if target in self._open_cards:
            return None
        is_one_too_many = target not in self._unknown and len(self._unknown) >= MAX_UNKNOWN_HOSTS
        if is_one_too_many or self._cards_opened >= MAX_UNKNOWN_HOSTS:
            return _TOO_MANY
        return None

    def _open_card(self, destination: Destination, found: Unpermitted, command: str) -> _OpenCard:
        self._cards_opened += 1
        request = connection(
            f"{_CARD_ID_PREFIX}{self._cards_opened}",
            str(destination),
            ToolStatus.RUNNING,
            command=command,
            points_to=found.points_to,
        )
        self._progress.record(ToolRecord(request, "waiting"))
        card = _OpenCard(request, asyncio.create_task(self._ask(request, found.grant)))
        self._open_cards[found.grant.target] = card
        return card

    async def _ask(self, request: ToolState, grant: HostGrant) -> None:
        fingerprint = hashlib.sha256(str(grant).encode()).hexdigest()
        decision = await self._progress.ask(request, "", fingerprint, str(grant))
        target = grant.target
        del self._open_cards[target]
        self.cards_answered += 1
        self._record_answer(request, allowed=decision.allowed, by=decision.by)
        self._audit.mark_recorded(target, allowed=decision.allowed)
        if decision.allowed:
            self._permits.add_grant(grant, decision.by)
            self.news.card_allowed(target)
        else:
            self._denied[target] = _denial(decision)
            self.news.card_denied(target, self._denied[target].reason)

    def _record_answer(self, request: ToolState, *, allowed: bool, by: str) -> None:
        if allowed:
            record = ToolRecord(replace(request, status=ToolStatus.DONE), "allowed", by)
        else:
            record = ToolRecord(replace(request, status=ToolStatus.FAILED), "denied", by)
        self._progress.record(record)

    def _running_commands(self) -> str:
        """Every command that is running, for the card: we cannot tell which of them connects."""
        if own := self._progress.own_command:
            return clip(own.line, _MAX_COMMAND_CHARS)
        commands = [
            short_command(record.call.command, record.call.folders, record.call.directory)
            for record in self._progress.tools
            if record.call.kind is ToolKind.EXECUTE
            and record.call.status is ToolStatus.RUNNING
            and record.verdict in ("unasked", "allowed")
        ]
        return clip("\n".join(commands), _MAX_COMMAND_CHARS)

    def _recall_cards(self, earlier: tuple[ToolRecord, ...]) -> None:
        """The cards of the turn's earlier runs may have been answered after those ended."""
        for record in earlier:
            if not (is_connection(record.call) and record.call.id.startswith(_CARD_ID_PREFIX)):
                continue
            if self._is_allowed_now(record.call.paths[0]):
                self.news.from_earlier_run(replace(record, verdict="allowed"))
            else:
                self.news.from_earlier_run(record)

    def _is_allowed_now(self, recorded_destination: str) -> bool:
        host, _, port = recorded_destination.rpartition(":")
        if not port.isdigit():  # it was masked
            return False
        return bool(self._permits.allowing(Destination(host.strip("[]"), int(port)), Reach.PUBLIC))


def _denial(decision: Decision) -> Verdict:
    return Verdict(False, decision.by, decision.text.rstrip(".") or "a person denied it")
