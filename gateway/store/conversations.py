"""Conversations, what was chosen and allowed in them, and their sessions with each backend."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import TypedDict, Unpack

from backends.types import Access, ContextFill
from gateway.model.chat import Place
from gateway.model.forge import PullRequestLink
from gateway.model.runner import AgentSession, Exchange
from gateway.store.sql import Sql, from_json, to_json

RECAP_TURNS = 20
RECAP_CHARS = 4000  # of each request, and of each answer
_NO_LINK = to_json(None)


@dataclass(frozen=True, kw_only=True)
class Conversation:
    key: str
    created_at: int = 0
    opened: bool = False  # it is a thread of the bot's own, where no mention is needed
    epoch: int = 0  # grows with each `!new`

    # What people have chosen in chat. Each is empty until someone chooses.
    backend: str = ""
    model: str = ""  # a model's name, or a tier's
    access: Access | None = None
    scope: tuple[str, ...] = ()

    host: str = ""  # the worker that has its sessions and files
    held_by: str = ""  # the name of whoever has its session in a terminal
    directory: str = ""
    branch: str = ""

    repository: str = ""  # its name in CONFIG_FILE; empty for a plain workspace
    forge_branch: str = ""  # the name of its branch on the forge
    base_branch: str = ""
    pull_request: PullRequestLink | None = None  # its latest
    keeps_checkout: bool = False  # it works on that branch, whatever WORKTREES says


class Changes(TypedDict, total=False):
    backend: str
    model: str
    host: str
    held_by: str
    directory: str
    branch: str


def find(db: Sql, key: str) -> Conversation | None:
    row = db.first("SELECT * FROM conversations WHERE key = ?", (key,))
    if not row:
        return None
    link = row["pull_request"]
    return Conversation(
        key=key,
        created_at=row["created_at"],
        opened=bool(row["opened"]),
        epoch=row["epoch"],
        backend=row["backend"],
        model=row["model"],
        access=Access(row["access"]) if row["access"] else None,
        scope=from_json(tuple[str, ...], row["scope"]),
        host=row["host"],
        held_by=row["held_by"],
        directory=row["directory"],
        branch=row["branch"],
        repository=row["repository"],
        forge_branch=row["forge_branch"],
        base_branch=row["base_branch"],
        pull_request=from_json(PullRequestLink, link) if link != _NO_LINK else None,
        keeps_checkout=bool(row["keeps_checkout"]),
    )


def get(db: Sql, key: str) -> Conversation:
    """If it is not stored, an empty conversation with that key."""
    return find(db, key) or Conversation(key=key)


def key_for(db: Sql, place: Place, by_thread: bool) -> str:
    """The conversation that a place belongs to: its own, or its channel's.

    A thread that has a conversation keeps it, whatever `by_thread` says.
    """
    if place.thread:
        if find(db, place.key):
            return place.key
        query = "SELECT key FROM conversations WHERE place = ? AND place != ''"
        if under_heading := db.first(query, (place.key,)):
            return str(under_heading["key"])
    return place.key if by_thread else place.parent.key


def create_if_new(db: Sql, key: str, created_at: int, opened: bool) -> None:
    row = {"key": key, "created_at": created_at, "opened": opened}
    db.insert("conversations", row, "ON CONFLICT DO NOTHING")


def remove_if_unused(db: Sql, key: str) -> None:
    """Delete it, and the limits that it inherited, unless it has files or a session."""
    if not get(db, key).directory and not sessions(db, key):
        db.execute("DELETE FROM limits WHERE conversation = ?", (key,))
        db.execute("DELETE FROM conversations WHERE key = ?", (key,))


def update(db: Sql, key: str, **changes: Unpack[Changes]) -> None:
    for column, value in changes.items():
        db.execute(f"UPDATE conversations SET {column} = ? WHERE key = ?", (value, key))


def tie_to_branch(
    db: Sql, key: str, branch: str, base: str, pull_request: PullRequestLink | None
) -> None:
    """From here on its work goes to this branch of the forge."""
    db.execute(
        "UPDATE conversations SET forge_branch = ?, base_branch = ?, pull_request = ?,"
        " keeps_checkout = 1 WHERE key = ?",
        (branch, base, to_json(pull_request), key),
    )


def forget(db: Sql, key: str) -> None:
    """Forget its sessions, what was allowed for it, and the turns that a recap would quote."""
    db.execute("DELETE FROM sessions WHERE conversation = ?", (key,))
    db.execute("DELETE FROM grants WHERE conversation = ?", (key,))
    db.execute("UPDATE conversations SET epoch = epoch + 1 WHERE key = ?", (key,))


def leave_repository(db: Sql, key: str) -> None:
    """Forget all that belongs to the files that it has worked on. Those stay where they are."""
    forget(db, key)
    db.execute(
        "UPDATE conversations SET directory = '', branch = '', held_by = '', forge_branch = '',"
        " base_branch = '', pull_request = ?, keeps_checkout = 0 WHERE key = ?",
        (_NO_LINK, key),
    )


def leave_host(db: Sql, key: str) -> None:
    """The sessions stay behind on the host. The next host gets a recap instead."""
    db.execute("DELETE FROM sessions WHERE conversation = ?", (key,))
    update(db, key, host="")


def recent_exchanges(db: Sql, conversation: Conversation) -> tuple[Exchange, ...]:
    """The latest requests and answers since the last `!new`, oldest first."""
    rows = db.execute(
        "SELECT started_at AS number, author_name AS author,"
        " substr(request, 1, :chars) AS request, substr(answer, 1, :chars) AS answer"
        " FROM (SELECT * FROM turns WHERE conversation = :key AND answer IS NOT NULL"
        "  ORDER BY started_at DESC LIMIT :turns)"
        " WHERE epoch = :epoch ORDER BY started_at",
        {
            "key": conversation.key,
            "epoch": conversation.epoch,
            "turns": RECAP_TURNS,
            "chars": RECAP_CHARS,
        },
    )
    return tuple(Exchange(**row) for row in rows)


def sessions(db: Sql, key: str) -> dict[str, AgentSession]:
    """Its sessions, by the name of their backend."""
    found = {}
    for row in db.execute("SELECT * FROM sessions WHERE conversation = ?", (key,)):
        backend = row["backend"]
        tokens = row["context_tokens"]
        fill = ContextFill(tokens, row["context_limit"]) if tokens else None
        found[backend] = AgentSession(backend, row["session_id"], row["seen"], fill)
    return found


def save_session(db: Sql, key: str, session: AgentSession) -> None:
    fill = session.context or ContextFill(0)
    row = {
        "conversation": key,
        "backend": session.backend,
        "session_id": session.id,
        "seen": session.seen,
        "context_tokens": fill.tokens,
        "context_limit": fill.limit,
    }
    drop_session(db, key, session.backend)
    db.insert("sessions", row)


def drop_session(db: Sql, key: str, backend: str) -> None:
    db.execute("DELETE FROM sessions WHERE conversation = ? AND backend = ?", (key, backend))


def grants(db: Sql, key: str, except_those_by: Collection[str] = ()) -> tuple[str, ...]:
    """What people have allowed for the whole conversation."""
    rows = db.execute("SELECT covers, granted_by FROM grants WHERE conversation = ?", (key,))
    covered = {row["covers"] for row in rows if row["granted_by"] not in except_those_by}
    return tuple(sorted(covered))


def add_grant(db: Sql, key: str, covers: str, granted_by: str) -> None:
    row = {"conversation": key, "covers": covers, "granted_by": granted_by}
    db.insert("grants", row, "ON CONFLICT DO NOTHING")
