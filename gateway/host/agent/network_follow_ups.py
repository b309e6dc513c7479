"""Tells the agent which of its connections were allowed or refused, in further calls if need be."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import replace

from backends.text import paragraphs
from backends.types import BackendEventResult, ErrorKind
from gateway.host.agent.assignment import Assignment
from gateway.host.network.hosts.run_hosts import RunHosts
from gateway.host.progress import RunProgress
from gateway.model.connections import without_connections

MAX_FOLLOW_UPS = 5  # in one run

_GO_ON = (
    "You have already worked on the request below, and the team gets what you wrote. Finish what "
    "can be finished now, and add only what is new. If a refused host stands in the way, say so."
)

Ask = Callable[[Assignment], Awaitable[BackendEventResult]]


class NetworkFollowUps:
    """Lasts for one run."""

    def __init__(self, ask: Ask, hosts: RunHosts, progress: RunProgress) -> None:
        self._ask = ask
        self._hosts = hosts
        self._progress = progress
        self._left = MAX_FOLLOW_UPS
        self._unposted = ""  # the answers of the calls that were followed up

    async def ask(self, assignment: Assignment) -> BackendEventResult:
        """Ask, and follow up. The result joins all the answers that were not posted as notes."""
        try:
            result = await self._ask_until_settled(assignment)
            if self._unposted and not result.is_error:
                answer = paragraphs(self._unposted, result.response_text)
                self._unposted = ""
                return replace(result, response_text=answer)
            return result
        finally:  # also when the run is stopped
            self._post_words_so_far()

    async def _ask_until_settled(self, assignment: Assignment) -> BackendEventResult:
        hosts = self._hosts
        current = replace(assignment, preface=paragraphs(assignment.preface, hosts.news.take()))
        while True:
            tool_calls_before = self._count_tool_calls()
            answers_before = hosts.cards_answered
            result = await self._ask(current)
            had_card = hosts.has_open_card or hosts.cards_answered > answers_before
            did_work = self._count_tool_calls() > tool_calls_before
            if not self._left or not self._needs_follow_up(result, had_card, did_work):
                return result
            self._left -= 1

            if not result.is_error:
                self._unposted = paragraphs(self._unposted, result.response_text)
            if hosts.has_open_card:
                if "ATTACH:" not in self._unposted:  # only an answer can carry files
                    self._post_words_so_far()
                await hosts.wait_for_cards()
            preface = paragraphs(assignment.preface, hosts.news.take(), _GO_ON)
            current = replace(assignment, skill=None, preface=preface)

    def _needs_follow_up(self, result: BackendEventResult, had_card: bool, did_work: bool) -> bool:
        if result.is_error:
            # The call's clock ran on while its command waited for a person.
            return had_card and result.error_kind is ErrorKind.TIMEOUT
        if self._hosts.has_open_card:
            return True
        # If it used no tool, what was refused was its own program's traffic, and it missed nothing.
        return did_work and self._hosts.news.has_any

    def _post_words_so_far(self) -> None:
        if self._unposted.strip():
            self._progress.note(self._unposted)
        self._unposted = ""

    def _count_tool_calls(self) -> int:
        return len(without_connections(self._progress.tools))
