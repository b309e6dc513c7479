"""A stretch of a channel or a thread, as an agent asks to read it."""

from __future__ import annotations

from dataclasses import dataclass

from gateway.model.chat import Message


@dataclass(frozen=True, kw_only=True)
class Excerpt:
    messages: tuple[Message, ...] = ()  # oldest first
    with_replies: frozenset[str] = frozenset()  # in a channel: the ids of those that have a thread
    omits_earlier: bool = False
    omits_later: bool = False  # a long thread, on a platform that reads one only from its start
