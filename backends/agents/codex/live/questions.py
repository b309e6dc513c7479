"""Puts to people the questions that the model asks while it goes on working."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from backends.cli.records import Json
from backends.process.tasks import cancel_and_wait
from backends.types import Authorize, Question


@dataclass(frozen=True)
class PeoplesReply:
    """What people said to the questions of one message, worded for the model."""

    text: str
    has_answers: bool


class OpenQuestions:
    """Asks each message's questions in the background, and hands the reply to `on_reply`."""

    def __init__(self, authorize: Authorize, on_reply: Callable[[PeoplesReply], None]) -> None:
        self._authorize = authorize
        self._on_reply = on_reply
        self._asking: list[asyncio.Task[None]] = []
        self._replies_handled = 0

    def any_asked(self) -> bool:
        return bool(self._asking)

    def any_open(self) -> bool:
        """Whether a reply is still to come, or has come and awaits `note_reply_handled`."""
        return self._replies_handled < len(self._asking)

    def ask(self, listed: list[Json]) -> None:
        """Starts asking. `listed` is the `questions` of one of the model's messages."""
        questions = [
            Question(entry["title"], tuple(entry.get("options") or ())) for entry in listed
        ]
        self._asking.append(asyncio.create_task(self._ask_in_order(questions)))

    def note_reply_handled(self) -> None:
        self._replies_handled += 1

    async def withdraw(self) -> None:
        await cancel_and_wait(*self._asking)

    async def _ask_in_order(self, questions: list[Question]) -> None:
        """Asks one question after another, up to the first that goes unanswered."""
        parts: list[str] = []
        has_answers = False
        for question in questions:
            decision = await self._authorize(question)
            if not decision.allowed:
                parts.append(f"You asked: {question.text}\nIt was not answered. {decision.text}")
                has_answers = has_answers or decision.has_reason
                break
            parts.append(f"You asked: {question.text}\nThe answer: {decision.text}")
            has_answers = True
        self._on_reply(PeoplesReply("\n\n".join(parts), has_answers))
