"""Which repository a conversation works in.

A thread keeps the one of its first request. A channel or a DM does too, until `!repo` switches it.
One that has never had a named repository follows its channel's default.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from gateway.hub.errors import Rejected
from gateway.hub.policy import limits
from gateway.hub.policy.rights import Rights
from gateway.model.chat import Person
from gateway.model.turn import Turn
from gateway.settings import Settings
from gateway.store import conversations, cursors, turns
from gateway.store import limits as stored_limits
from gateway.store.conversations import Conversation
from gateway.store.sql import Sql
from gateway.text import code, nearest, one_line

_LEAVES_AS_IT_IS = "Nothing was sent to the agent."


@dataclass(frozen=True)
class RepositoryChoice:
    """Where a conversation's next request would run."""

    name: str  # empty for a plain workspace
    is_final: bool = True  # False: nothing has happened yet, so any repository can be picked
    is_stored: bool = True  # False: `store_choice` has yet to write it down
    leaves_files: bool = False  # it follows its channel's new default to other files
    problem: str = ""  # why no request can run


def repository_choice_of(db: Sql, settings: Settings, turn: Turn) -> RepositoryChoice:
    conversation = conversations.get(db, turn.conversation)
    if conversation.repository:
        return RepositoryChoice(name_in_settings(settings, turn, conversation.repository))
    if conversation.directory or conversations.sessions(db, conversation.key):
        return _choice_without_name(db, settings, turn, conversation)
    # In a thread, a turn's own repository is a pick. In a channel it may be from before a switch.
    picked = None if turn.shares_channel else turn.repository
    name = name_in_settings(settings, turn, picked or _inherited(db, settings, turn))
    return RepositoryChoice(name, is_final=False, is_stored=not name)


def name_in_settings(settings: Settings, turn: Turn, stored: str | None) -> str:
    """`stored` is as for `Settings.policy`. A name that has left CONFIG_FILE stays as it is."""
    return settings.policy(turn.place.channel, stored).repository_name


def store_choice(db: Sql, turn: Turn, choice: RepositoryChoice) -> None:
    """From here on the conversation keeps this repository."""
    if choice.leaves_files:
        _start_afresh(db, turn)
    stored_limits.set_repository(db, turn, choice.name)


def pick_first(db: Sql, command: Turn, name: str) -> None:
    """For `!repo` where nothing has run. Raises `Rejected` while an earlier request is open."""
    if turns.has_earlier_request(db, command):
        raise Rejected(
            "A request runs or waits here. Send this again when it has ended, or `!stop` it first."
        )
    if stored_limits.repository_set_at(db, command.conversation) > command.requested_at:
        raise Rejected("This reached me after a later choice of repository, which stands.")
    stored_limits.set_repository(db, command, name)
    turns.redirect_waiting_messages(db, command.conversation, name)


def switch(db: Sql, command: Turn, name: str) -> None:
    """As `pick_first`, for a channel or a DM that has worked elsewhere."""
    pick_first(db, command, name)
    _start_afresh(db, command)


def picked_name(settings: Settings, rights: Rights, typed: str, person: Person, turn: Turn) -> str:
    """The repository that someone has named. Raises `Rejected` if there is none."""
    if name := settings.repository_named(typed):
        return name
    guess = nearest(typed, rights.repositories_for(person, turn.place))
    parts = [
        f"There is no repository {code(one_line(typed, 64))}.",
        f"Did you mean {code(guess)}?" if guess else "",
        rights.what_they_may_use(person, turn.place),
        _LEAVES_AS_IT_IS,
    ]
    raise Rejected(" ".join(filter(None, parts)))


def refusal_to_change(turn: Turn, current: str, wanted: str) -> Rejected:
    what_to_do = f"For a new thread, write `!task repo:{wanted}` and what to do"
    if turn.shares_channel:
        what_to_do += f". To switch this conversation, send `!repo {wanted}`."
    else:
        what_to_do += ", outside this one."
    return Rejected(
        f"This conversation works in {in_words(current)}. {_LEAVES_AS_IT_IS} {what_to_do}"
    )


def in_words(name: str) -> str:
    return f"the repository {code(name)}" if name else "the default workspace"


def _inherited(db: Sql, settings: Settings, turn: Turn) -> str | None:
    """The repository that its channel had when the turn was asked for, or None."""
    if not limits.is_task_thread(settings, turn):
        return None
    if stored_limits.repository_set_at(db, turn.conversation):  # as by `!repo default`
        return None
    return stored_limits.repository_at(db, turn.place.parent.key, turn.requested_at) or None


def _choice_without_name(
    db: Sql, settings: Settings, turn: Turn, conversation: Conversation
) -> RepositoryChoice:
    """For a conversation that has worked in a plain workspace, which may have a name by now."""
    home: str | None = name_in_settings(settings, turn, "")
    if conversation.directory:
        home = settings.repository_at(turn.place.channel, Path(conversation.directory))
    default = name_in_settings(settings, turn, None)

    if default and turn.shares_channel and not turns.has_begun_request(db, conversation.key):
        return RepositoryChoice(default, is_stored=False, leaves_files=default != home)
    # Only a worker can tell where its own paths lead.
    if home is None and default and not settings.has_workers:
        problem = (
            f"This conversation's files are in {code(conversation.directory)}, and CONFIG_FILE no "
            "longer names the workspace that they belong to. They are kept, and it goes on once "
            "the operator has made that folder the `path` of a repository."
        )
        return RepositoryChoice("", problem=problem)
    name = name_in_settings(settings, turn, home or "")
    return RepositoryChoice(name, is_stored=not name)


def _start_afresh(db: Sql, turn: Turn) -> None:
    conversations.leave_repository(db, turn.conversation)
    cursors.mark_unread(db, turn.place)
