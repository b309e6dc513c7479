"""The requests that someone still has to attend to: open, paused, or finished and not merged."""

from __future__ import annotations

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from gateway.clock import DAY
from gateway.model.forge import PullRequestLink
from gateway.model.turn import Turn, TurnResult, TurnState
from gateway.store import (
    background,
    card_posts,
    conversations,
    open_cards,
    outbox,
    pull_requests,
    queue,
    runs,
    turns,
)
from gateway.store.approvals import Approval
from gateway.store.card_posts import Posted
from gateway.store.locks import is_alive
from gateway.store.runs import HeldUpBy
from gateway.store.sql import Sql

_MOST_TURNS = 1000  # that one query reads


class Stage(Enum):
    """What a request waits for, unless it is `RUNNING`."""

    APPROVAL = auto()
    QUESTION = auto()
    BUDGET = auto()
    CONTINUE = auto()
    TERMINAL = auto()
    RUNNING = auto()
    MODEL = auto()
    USAGE_LIMIT = auto()
    HOST = auto()
    QUEUE = auto()
    BACKGROUND = auto()  # it is answered, and has left a command running
    PULL_REQUEST = auto()
    CHANGES = auto()  # they are in no pull request yet


@dataclass(frozen=True)
class Item:
    turn: Turn
    request: str  # as people see it; empty if only the platform's form of it is stored
    stage: Stage
    since: int
    card: Approval | None = None  # APPROVAL and QUESTION. A turn has an item for each open card.
    card_post: Posted | None = None
    copies: Mapping[str, Posted] = field(default_factory=dict)  # by the id of their approver
    held_by: str = ""  # TERMINAL: the name of whoever has the session
    pull_request: PullRequestLink | None = None  # PULL_REQUEST
    changed_files: int = 0  # CHANGES


def items(db: Sql, platform: str, owner: str) -> list[Item]:
    """The latest first. The open turns of a terminal that has died are left out."""
    unfinished = [*_open(db, platform, owner), *_paused(db, platform, owner)]
    busy = {item.turn.conversation for item in unfinished if item.turn.is_open}
    found = [*unfinished, *_in_background(db, platform), *_unmerged(db, platform, except_in=busy)]
    return sorted(found, key=lambda item: item.since, reverse=True)


def _open(db: Sql, platform: str, owner: str) -> Iterator[Item]:
    rows = db.execute(
        f"SELECT * FROM turns INDEXED BY open_turns WHERE {turns.IS_OPEN}"
        " AND platform = ? AND lane != 'instant' ORDER BY state, at LIMIT ?",
        (platform, _MOST_TURNS),
    )
    for row in rows.fetchall():
        if row["owner"] in ("", owner) or is_alive(row["owner"]):
            yield from _card_items(db, row) or [_open_item(db, row)]


def _card_items(db: Sql, row: sqlite3.Row) -> list[Item]:
    turn = turns.from_row(row)
    found = []
    for card in open_cards.of_turn(db, turn):
        stage = Stage.QUESTION if card.is_question else Stage.APPROVAL
        place = card_posts.place_of_card(db, card.id) or turn.place
        post = Posted(place, outbox.message_id_of(db, card.id) or "")
        copies = card_posts.copies(db, card.id)
        found.append(Item(turn, row["request"], stage, card.created_at, card, post, copies))
    return found


def _open_item(db: Sql, row: sqlite3.Row) -> Item:
    turn, request = turns.from_row(row), row["request"]
    if turn.state is TurnState.RUNNING:
        return Item(turn, request, _stage_of_run(db, turn), turn.started_at)
    if held_by := conversations.get(db, turn.conversation).held_by:
        return Item(turn, request, Stage.TERMINAL, turn.last_wanted_at, held_by=held_by)
    if queue.is_postponed(db, turn):
        return Item(turn, request, Stage.USAGE_LIMIT, turn.last_wanted_at)
    return Item(turn, request, Stage.QUEUE, turn.due_at)


def _stage_of_run(db: Sql, turn: Turn) -> Stage:
    return {
        HeldUpBy.NOTHING: Stage.RUNNING,
        HeldUpBy.SLOT: Stage.QUEUE,
        HeldUpBy.HOST: Stage.HOST,
        HeldUpBy.MODEL: Stage.MODEL,
    }[runs.held_up_by(db, turn.id)]


def _paused(db: Sql, platform: str, owner: str) -> Iterator[Item]:
    rows = db.execute(
        f"SELECT * FROM turns WHERE {queue.WAITS_FOR_A_PRESS} AND owner = ? AND platform = ?"
        " ORDER BY finished_at DESC LIMIT ?",
        (owner, platform, _MOST_TURNS),
    )
    for row in rows:
        stage = Stage.BUDGET if row["result"] == TurnResult.OVER_BUDGET else Stage.CONTINUE
        yield Item(turns.from_row(row), row["request"], stage, row["finished_at"])


def _in_background(db: Sql, platform: str) -> Iterator[Item]:
    """One for each request, however many commands it has left."""
    left_at = {task.turn_id: task.left_at for task in background.unsettled(db)}
    query = "SELECT * FROM turns WHERE id = ? AND platform = ?"
    for turn_id, since in left_at.items():
        if row := db.first(query, (turn_id, platform)):
            yield Item(turns.from_row(row), row["request"], Stage.BACKGROUND, since)


def _unmerged(db: Sql, platform: str, except_in: set[str]) -> Iterator[Item]:
    """Open pull requests, and changes that are in no pull request yet.

    Both are listed only for as long as a pull request is followed, since a later merge would go
    unnoticed.
    """
    since = db.now() - pull_requests.FOLLOWED_DAYS * DAY
    changes = _changes_by_conversation(db, platform, since)
    pushes = _pushes_by_conversation(db, since)

    for follow in pull_requests.followed(db):
        publishing = pull_requests.publishing_turn(db, follow)
        key = publishing.conversation
        if publishing.place.platform != platform or key in except_in or follow.pushed_at < since:
            continue
        to_others = [at for url, at in pushes[key].items() if url != follow.link.url]
        earlier_push = max(to_others, default=0)
        work = _standing_changes(changes.get(key, []), publishing.repository, earlier_push)
        turn, request = (turns.from_row(work[0]), work[0]["request"]) if work else (publishing, "")
        yield Item(turn, request, Stage.PULL_REQUEST, follow.pushed_at, pull_request=follow.link)

    for key, rows in changes.items():
        conversation = conversations.get(db, key)
        last_push = max([_last_push_to(db, conversation.pull_request), *pushes[key].values()])
        work = _standing_changes(rows, conversation.repository, last_push)
        if work and key not in except_in:
            files = {path for row in work for path in json.loads(row["changed"])}
            turn, ended_at = turns.from_row(work[0]), work[-1]["finished_at"]
            yield Item(turn, work[0]["request"], Stage.CHANGES, ended_at, changed_files=len(files))


def _changes_by_conversation(db: Sql, platform: str, since: int) -> dict[str, list[sqlite3.Row]]:
    """The requests and the undos that have changed files, oldest first."""
    rows = db.execute(
        "SELECT * FROM turns INDEXED BY unpruned_turns WHERE message != '' AND finished_at > ?"
        " AND platform = ? AND changed != '[]' AND (answer IS NOT NULL OR command = 'undo')"
        " ORDER BY finished_at DESC LIMIT ?",
        (since, platform, _MOST_TURNS),
    ).fetchall()
    grouped: dict[str, list[sqlite3.Row]] = {}
    for row in reversed(rows):
        grouped.setdefault(row["conversation"], []).append(row)
    return grouped


def _standing_changes(rows: list[sqlite3.Row], repository: str, after: int) -> list[sqlite3.Row]:
    """The requests that were not undone. A pressed `Undo` has its target's tag as its text."""
    standing: list[sqlite3.Row] = []
    for row in rows:
        if row["repository"] != repository or row["started_at"] <= after:
            continue
        if row["command"] != "undo":
            standing.append(row)
        elif row["origin"] == "button":
            standing = [other for other in standing if other["tag"] != row["text"]]
        else:
            standing = standing[:-1]
    return standing


def _pushes_by_conversation(db: Sql, since: int) -> dict[str, dict[str, int]]:
    """When each of its pull requests was last pushed to, by its address."""
    pushes: dict[str, dict[str, int]] = defaultdict(dict)
    query = "SELECT conversation, url, last_pushed_at FROM pull_requests WHERE last_pushed_at > ?"
    for key, url, pushed_at in db.execute(query, (since,)):
        pushes[key][url] = pushed_at
    return pushes


def _last_push_to(db: Sql, link: PullRequestLink | None) -> int:
    """0 if there was none. Another conversation may have opened it."""
    query = "SELECT last_pushed_at FROM pull_requests WHERE url = ?"
    row = db.first(query, (link.url,)) if link else None
    return row["last_pushed_at"] if row else 0
