"""The access and the scope of one turn.

A command that narrows either applies to waiting turns too. One that widens it applies only to
requests that come after it.
"""

from __future__ import annotations

from backends.types import Access
from gateway.hub.errors import Rejected
from gateway.model.turn import OriginKind, Turn
from gateway.settings import ChannelPolicy, Settings
from gateway.store import conversations, limits, queue
from gateway.store.limits import Scope
from gateway.store.sql import Sql

_COMMANDS_THAT_LIMIT = ("access", "scope", "repo")
_COMMANDS_THAT_WRITE = ("undo", "pr")
NO_WRITING = (Access.NONE, Access.READ_ONLY)


def access_for(db: Sql, turn: Turn, policy: ChannelPolicy) -> Access:
    access = policy.access.within(turn.access_limit or policy.access)
    for chosen in limits.access_levels(db, turn):
        access = access.within(chosen)
    return access


def scope_for(db: Sql, turn: Turn) -> Scope:
    scope, *later_scopes = limits.scopes(db, turn)
    for later in later_scopes:
        if _is_plainly_within(later, scope):
            scope = later
    return scope


def writes_without_agent(turn: Turn) -> bool:
    """Whether it is a command that changes files with no agent, and so passes no gate."""
    return turn.command in _COMMANDS_THAT_WRITE


def require_write_access(db: Sql, turn: Turn, policy: ChannelPolicy) -> None:
    access = access_for(db, turn, policy)
    if access not in NO_WRITING:
        return
    if policy.access in NO_WRITING:
        fix = "The operator allows no more (`AGENT_ACCESS`)."
    else:
        fix = "Send `!access ask` first."
    raise Rejected(f"Access here is `{access}`, and `!{turn.command}` writes. {fix}")


def is_task_thread(settings: Settings, turn: Turn) -> bool:
    """Whether it is in a thread with its own conversation, though its channel or DM has one too."""
    if turn.shares_channel:
        return False
    return settings.session_scope == "channel" or turn.is_in_dm


def opens_task(db: Sql, settings: Settings, turn: Turn) -> bool:
    """Whether its message has started such a thread, as `!task` does."""
    if turn.origin.kind is not OriginKind.MESSAGE or not is_task_thread(settings, turn):
        return False
    return conversations.get(db, turn.conversation).created_at == turn.requested_at


def starts_with_channels_limits(db: Sql, settings: Settings, turn: Turn) -> bool:
    """Whether it starts a task, or a conversation that no person has begun. Both inherit limits."""
    if turn.origin.kind.is_a_person or turn.shares_channel:
        return opens_task(db, settings, turn)
    return conversations.get(db, turn.conversation).created_at == turn.requested_at


def inherit_from_channel(db: Sql, task: Turn) -> None:
    limits.inherit(db, task.conversation, task.place.parent.key, task.requested_at)


def channel_is_about_to_change(db: Sql, task: Turn) -> bool:
    """Whether a limit that was written before the task is still to be carried out."""
    command = queue.next_instant(db, task.owner, task.place.parent.key, _COMMANDS_THAT_LIMIT)
    return command is not None and command.requested_at <= task.requested_at


def _is_plainly_within(inner: Scope, outer: Scope) -> bool:
    """Each inner glob is one of the outer ones, or lies in a folder that they cover whole."""
    if not outer:  # no scope at all
        return True
    if not inner:
        return False
    folders = tuple(glob.removesuffix("**") for glob in outer if glob.endswith("/**"))
    return all(glob in outer or glob.startswith(folders) for glob in inner)
