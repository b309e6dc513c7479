-- Times are microseconds since the epoch. `owner` is '' for the daemon, and names the
-- process of a terminal otherwise.

CREATE TABLE conversations (
    key TEXT PRIMARY KEY,
    created_at INTEGER NOT NULL DEFAULT 0,
    opened INTEGER NOT NULL DEFAULT 0,  -- a thread of the bot's own: no mention is needed
    epoch INTEGER NOT NULL DEFAULT 0,   -- grows with each !new
    backend TEXT NOT NULL DEFAULT '',
    model TEXT NOT NULL DEFAULT '',
    access TEXT NOT NULL DEFAULT '',
    scope TEXT NOT NULL DEFAULT '[]',
    host TEXT NOT NULL DEFAULT '',
    held_by TEXT NOT NULL DEFAULT '',
    directory TEXT NOT NULL DEFAULT '',
    branch TEXT NOT NULL DEFAULT ''
) STRICT, WITHOUT ROWID;

CREATE TABLE sessions (
    conversation TEXT NOT NULL,
    backend TEXT NOT NULL,
    session_id TEXT NOT NULL,
    seen INTEGER NOT NULL,  -- `started_at` of the last turn that it knows of
    PRIMARY KEY (conversation, backend)
) STRICT, WITHOUT ROWID;

CREATE TABLE grants (
    conversation TEXT NOT NULL,
    covers TEXT NOT NULL,
    granted_by TEXT NOT NULL,
    PRIMARY KEY (conversation, covers, granted_by)
) STRICT, WITHOUT ROWID;

-- Where to catch up from. The row with an empty channel stands for channels not seen yet.
CREATE TABLE places (
    platform TEXT NOT NULL,
    channel TEXT NOT NULL,
    thread TEXT NOT NULL,
    cursor INTEGER NOT NULL,
    active_at INTEGER NOT NULL DEFAULT 0,
    talk_at INTEGER NOT NULL DEFAULT 0,  -- the latest message that was not for the agent
    read_at INTEGER NOT NULL DEFAULT 0,  -- the agent has been shown the thread up to here
    passing INTEGER NOT NULL DEFAULT 0,  -- other people's thread, here for one sweep
    PRIMARY KEY (platform, channel, thread)
) STRICT, WITHOUT ROWID;

-- The inbox. A row outlives its text, so that no redelivery can run it again.
CREATE TABLE turns (
    id INTEGER PRIMARY KEY,
    tag TEXT NOT NULL,
    platform TEXT NOT NULL,
    channel TEXT NOT NULL,
    message_id TEXT NOT NULL,
    thread TEXT NOT NULL,  -- where it is answered
    conversation TEXT NOT NULL,
    owner TEXT NOT NULL,
    author TEXT NOT NULL,
    author_name TEXT NOT NULL DEFAULT '',
    message TEXT NOT NULL,
    command TEXT NOT NULL,
    text TEXT NOT NULL,
    lane TEXT NOT NULL CHECK (lane IN ('instant', 'front', 'queue')),
    state TEXT NOT NULL CHECK (state IN ('waiting', 'running', 'paused', 'done')),
    at INTEGER NOT NULL,
    confirmed_at INTEGER NOT NULL DEFAULT 0,
    started_at INTEGER NOT NULL DEFAULT 0,
    finished_at INTEGER NOT NULL DEFAULT 0,
    run_id TEXT NOT NULL DEFAULT '',
    epoch INTEGER NOT NULL DEFAULT 0,
    resumed INTEGER NOT NULL DEFAULT 0,
    crashes INTEGER NOT NULL DEFAULT 0,
    notices INTEGER NOT NULL DEFAULT 0,  -- how many of this run's are in the outbox
    target INTEGER,  -- the turn that this command stops
    stop_note TEXT NOT NULL DEFAULT '',
    status_key TEXT NOT NULL DEFAULT '',
    tickets TEXT NOT NULL DEFAULT '[]',
    request TEXT NOT NULL DEFAULT '',
    answer TEXT,  -- set when an agent took part, for recaps
    result TEXT NOT NULL DEFAULT '',
    backend TEXT NOT NULL DEFAULT '',
    changed TEXT NOT NULL DEFAULT '[]',
    git_commit TEXT NOT NULL DEFAULT '',
    UNIQUE (platform, channel, message_id)
) STRICT;
CREATE UNIQUE INDEX one_running_turn ON turns (conversation) WHERE state = 'running';
CREATE INDEX open_turns ON turns (conversation, at) WHERE state IN ('waiting', 'running');
CREATE INDEX waiting_turns ON turns (author) WHERE state = 'waiting';
CREATE INDEX exchanges ON turns (conversation, started_at) WHERE answer IS NOT NULL;
CREATE INDEX unpruned_turns ON turns (finished_at) WHERE message != '';

CREATE TABLE tool_calls (
    turn INTEGER NOT NULL REFERENCES turns,
    run_id TEXT NOT NULL,
    call_id TEXT NOT NULL,
    at INTEGER NOT NULL,
    call TEXT NOT NULL,
    verdict TEXT NOT NULL,
    decided_by TEXT NOT NULL,
    UNIQUE (turn, run_id, call_id)
) STRICT;

CREATE TABLE approvals (
    id TEXT PRIMARY KEY,  -- also the outbox key of its card
    turn INTEGER NOT NULL REFERENCES turns,
    run_id TEXT NOT NULL,
    request_id TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    request TEXT NOT NULL,
    is_question INTEGER NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('open', 'decided', 'used', 'withdrawn')),
    decision TEXT,
    decided_by TEXT NOT NULL DEFAULT '',
    created_at INTEGER NOT NULL
) STRICT;
CREATE INDEX approvals_of_turn ON approvals (turn);

CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL,  -- for an edit or a deletion, that of the post it changes
    owner TEXT NOT NULL,
    lane TEXT NOT NULL,
    action TEXT NOT NULL CHECK (action IN ('post', 'edit', 'delete')),
    platform TEXT NOT NULL,
    channel TEXT NOT NULL,
    thread TEXT NOT NULL,
    post TEXT NOT NULL,
    file BLOB,
    keep INTEGER NOT NULL,  -- stays after delivery, to be edited
    message_id TEXT,        -- NULL until delivered
    created_at INTEGER NOT NULL
) STRICT;
CREATE INDEX unsent ON outbox (owner, lane, id) WHERE message_id IS NULL;
CREATE UNIQUE INDEX posts ON outbox (key) WHERE action = 'post';

CREATE TABLE ledger (
    turn INTEGER NOT NULL REFERENCES turns,
    run_id TEXT NOT NULL,
    call INTEGER NOT NULL,
    iteration INTEGER NOT NULL,
    day TEXT NOT NULL,  -- UTC
    conversation TEXT NOT NULL,
    channel TEXT NOT NULL,
    author TEXT NOT NULL,
    author_name TEXT NOT NULL,
    backend TEXT NOT NULL,
    model TEXT,
    prompt_tokens INTEGER NOT NULL,
    completion_tokens INTEGER NOT NULL,
    is_estimated INTEGER NOT NULL,
    cost_usd REAL,  -- NULL is unknown
    PRIMARY KEY (turn, run_id, call)
) STRICT, WITHOUT ROWID;
CREATE INDEX ledger_by_day ON ledger (day);
CREATE INDEX ledger_by_conversation ON ledger (conversation, day);

-- The ledger's sums, so that checking a budget reads a few rows however busy the day.
CREATE TABLE daily_spend (
    day TEXT NOT NULL,
    channel TEXT NOT NULL,
    author TEXT NOT NULL,
    usd REAL NOT NULL,
    PRIMARY KEY (day, channel, author)
) STRICT, WITHOUT ROWID;
CREATE TRIGGER spend_added AFTER INSERT ON ledger WHEN new.cost_usd IS NOT NULL BEGIN
    INSERT INTO daily_spend VALUES (new.day, new.channel, new.author, new.cost_usd)
    ON CONFLICT DO UPDATE SET usd = usd + excluded.usd;
END;
CREATE TRIGGER spend_removed AFTER DELETE ON ledger WHEN old.cost_usd IS NOT NULL BEGIN
    UPDATE daily_spend SET usd = usd - old.cost_usd
    WHERE day = old.day AND channel = old.channel AND author = old.author;
END;

-- Things done once: a refusal explained, a budget warned of or lifted.
CREATE TABLE marks (name TEXT PRIMARY KEY, made_by TEXT NOT NULL) STRICT, WITHOUT ROWID;
