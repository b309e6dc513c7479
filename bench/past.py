"""Gives a bot a past: threads in its Slack, and a database that knows them."""

import sqlite3
import time
from contextlib import closing
from importlib.resources import files

CHANNELS = 10
DAYS = 25  # less than the retention, so that nothing is pruned

THREADS = """
CREATE TEMP TABLE threads (
    number INTEGER PRIMARY KEY, channel TEXT, thread TEXT, first INTEGER, last INTEGER,
    key TEXT AS ('slack:' || channel || ':' || thread)
)"""
ROWS = """
INSERT INTO conversations (key, opened, directory) SELECT key, 1, :directory FROM threads;

INSERT INTO sessions (conversation, backend, session_id, seen)
SELECT key, 'echo', lower(hex(randomblob(16))), last + 1000 FROM threads;

INSERT INTO places (platform, channel, thread, cursor, active_at, read_at)
SELECT 'slack', channel, thread, :cursor, last, last FROM threads
UNION ALL SELECT 'slack', channel, '', :cursor, max(last), 0 FROM threads GROUP BY channel
UNION ALL SELECT 'slack', '', '', :cursor, 0, 0;

WITH RECURSIVE steps (step) AS (SELECT 0 UNION ALL SELECT step + 1 FROM steps LIMIT :each),
said AS (
    SELECT *, first + step * :gap AS at,
        iif(step = 0, :asker, printf('U%07d', (number + step) % 50)) AS author,
        'Why does the nightly job fail since build ' || step || '? Look, and fix it.' AS text
    FROM threads CROSS JOIN steps
),
sent AS (SELECT *, printf('%d.%06d', at / 1000000, at % 1000000) AS ts FROM said)
INSERT INTO turns (
    tag, platform, channel, message_id, thread, conversation, owner, author, author_name, message,
    command, text, lane, state, at, started_at, finished_at, run_id, request, answer, result,
    backend
)
SELECT lower(hex(randomblob(5))), 'slack', channel, ts, thread, key, '', author, 'alice',
    json_object(
        'place', json_object('platform', 'slack', 'channel', channel, 'thread', thread),
        'id', ts, 'at', at, 'author', author, 'text', text, 'quoted', '', 'files', json('[]'),
        'direct', json('false'), 'addressed', json('true'), 'addresses_other', json('false'),
        'bot_name', '', 'own', json('false')
    ),
    '', text, 'queue', 'done', at, at + 1000, at + :gap / 2, lower(hex(randomblob(10))), text,
    :answer, 'answered', 'echo'
FROM sent;

INSERT INTO ledger (
    turn, run_id, call, iteration, day, conversation, channel, author, author_name, backend, model,
    prompt_tokens, completion_tokens, is_estimated, cost_usd
)
SELECT id, run_id, 0, 1, date(at / 1000000, 'unixepoch'), conversation, channel, author,
    author_name, backend, 'fake', 12000, 400, 0, 0.04
FROM turns
"""


def invent(bot, conversations, turns_each):
    """Returns each thread as (thread, channel), oldest first. The daemon left an hour ago."""
    chat, left = bot.chat, time.time_ns() // 1000 - 3600 * 10**6
    spacing = DAYS * 86_400 * 10**6 // conversations
    gap = spacing // turns_each
    channels = [f"C0TEAM{number}" for number in range(CHANNELS)]
    chat.channels |= {channel: channel.lower() for channel in channels}
    threads = []
    for number in range(conversations):
        first = left - (conversations - number) * spacing
        channel = channels[number % CHANNELS]
        root = chat.store(channel, {"user": chat.alice, "text": "A question"}, at=first)
        threads.append((number, channel, root["ts"], first, first + (turns_each - 1) * gap))
    chat.unacked.clear()

    values = {
        "directory": str(bot.workspace),
        "asker": chat.alice,
        "cursor": left,
        "each": turns_each,
        "gap": gap,
        "answer": "The job read a setting that had been renamed. It now reads the new one. " * 4,
    }
    scripts = sorted((f for f in files("migrations").iterdir() if f.name.endswith(".sql")), key=str)
    bot.data.mkdir(mode=0o700)
    with closing(sqlite3.connect(bot.data / "threadhand.db")) as db:
        db.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -500000")
        for script in scripts:
            db.executescript(script.read_text())
        db.execute(f"PRAGMA user_version = {len(scripts)}")
        db.execute(THREADS)
        with db:
            db.executemany("INSERT INTO threads VALUES (?, ?, ?, ?, ?)", threads)
            for statement in ROWS.split(";"):
                db.execute(statement, values)
    return [(thread, channel) for _, channel, thread, *_ in threads]
