"""Commands at the top of a channel whose threads are its conversations.

Such a command lands in an empty conversation, while its author often means an earlier one.
"""

from __future__ import annotations

from gateway.hub.context import HubContext
from gateway.hub.errors import Rejected
from gateway.hub.look_ups import link_to_thread
from gateway.model.chat import Message
from gateway.model.turn import OriginKind, Turn
from gateway.settings import Settings
from gateway.store import conversations, open_cards, own_turns
from gateway.store.sql import Sql

_ON_A_SESSION = ("new", "compact", "log", "handoff", "resume")
_ON_FILES = ("diff", "undo", "review", "pr")


def is_at_top(settings: Settings, message: Message) -> bool:
    return settings.session_scope == "thread" and message.is_top_level and not message.direct


def was_sent_at_top(settings: Settings, command: Turn) -> bool:
    is_typed_in_chat = command.origin.kind is OriginKind.MESSAGE and not command.is_in_terminal
    return is_typed_in_chat and command.message is not None and is_at_top(settings, command.message)


async def reject_if_meant_for_a_thread(context: HubContext, turn: Turn) -> None:
    if not turn.command or not was_sent_at_top(context.settings, turn):
        return
    if await context.db.read(_is_meant_for_a_thread, context.settings, turn):
        raise Rejected(f"Nothing was done. {await where_to_send(context, turn)}")


async def where_to_send(context: HubContext, command: Turn) -> str:
    latest = await context.db.read(_latest_request, command)
    rule = f"`!{command.command}` acts on the thread that it is sent in."
    if not latest:
        return f"{rule} Send it in the thread that you mean."
    thread = await link_to_thread(context, latest, "your latest thread")
    return f"{rule} Send it in {thread}, or in the one that you mean."


def _is_meant_for_a_thread(db: Sql, settings: Settings, command: Turn) -> bool:
    if command.command == "deny":  # a card comes to the channel if its thread takes no posts
        return not (command.message and open_cards.above(db, command.message))
    if command.command == "steer":  # with nothing to correct, it is a request like any other
        return bool(
            own_turns.still_open(db, command.requester, command.place, command.requested_at)
        )
    if command.command in _ON_FILES:
        return settings.worktrees != "off" and _latest_has_files_of_its_own(db, command)
    return command.command in _ON_A_SESSION


def _latest_has_files_of_its_own(db: Sql, command: Turn) -> bool:
    """Threads share a workspace that is no repository. Only a turn that has ended shows that."""
    latest = _latest_request(db, command)
    if not latest:
        return False
    conversation = conversations.get(db, latest.conversation)
    return bool(conversation.branch or not conversation.directory)


def _latest_request(db: Sql, command: Turn) -> Turn | None:
    return own_turns.latest_in_a_thread(db, command.requester, command.place, command.requested_at)
