-- What the source of a turn that no person started has to say about it.
ALTER TABLE turns ADD COLUMN access_limit TEXT NOT NULL DEFAULT '';
ALTER TABLE turns ADD COLUMN quotes TEXT NOT NULL DEFAULT '[]';
ALTER TABLE turns ADD COLUMN heading TEXT NOT NULL DEFAULT '';  -- until it is posted

-- The key of its thread, if that was opened after the conversation got its own key.
ALTER TABLE conversations ADD COLUMN place TEXT NOT NULL DEFAULT '';
CREATE INDEX conversations_by_place ON conversations (place) WHERE place != '';

-- Tasks and reminders that start themselves. One that has no time left is deleted.
CREATE TABLE schedules (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,  -- in CONFIG_FILE; empty if it was made in chat
    kind TEXT NOT NULL CHECK (kind IN ('task', 'reminder')),
    owner TEXT NOT NULL,  -- a person's id
    platform TEXT NOT NULL,
    channel TEXT NOT NULL,
    thread TEXT NOT NULL,
    repository TEXT NOT NULL,
    access TEXT NOT NULL,
    zone TEXT NOT NULL,
    cron TEXT NOT NULL,  -- empty if it runs once
    instant INTEGER NOT NULL,  -- 0 if it repeats
    created_at INTEGER NOT NULL,
    next_at INTEGER NOT NULL,
    planned_at INTEGER NOT NULL,  -- what the clock said when `next_at` was worked out
    paused_because TEXT NOT NULL DEFAULT '',
    run_asked_at INTEGER NOT NULL DEFAULT 0,
    last_run TEXT NOT NULL DEFAULT '',  -- the key of that turn's origin
    last_run_at INTEGER NOT NULL DEFAULT 0,
    last_result TEXT NOT NULL DEFAULT '',  -- in words
    is_running INTEGER NOT NULL DEFAULT 0,  -- until the end of that turn has been counted
    failures INTEGER NOT NULL DEFAULT 0,
    prompt TEXT NOT NULL
) STRICT;
CREATE INDEX schedules_due ON schedules (next_at, platform)
    WHERE next_at > 0 AND paused_because = '';
CREATE INDEX schedules_asked ON schedules (run_asked_at, platform) WHERE run_asked_at > 0;
CREATE INDEX schedules_running ON schedules (platform) WHERE is_running;

-- Schedules that an agent has proposed, each on a card that its requester may confirm.
CREATE TABLE proposals (
    id TEXT PRIMARY KEY,  -- also the outbox key of the card's post
    tool_call TEXT NOT NULL UNIQUE,  -- the key of the one that made it
    turn INTEGER NOT NULL,
    schedule TEXT NOT NULL,  -- JSON
    created_at INTEGER NOT NULL,
    closed_at INTEGER NOT NULL DEFAULT 0,
    outcome TEXT NOT NULL DEFAULT ''  -- as the card says it; empty while it is open
) STRICT;
CREATE INDEX proposals_of_turn ON proposals (turn);
CREATE INDEX proposals_by_age ON proposals (closed_at, created_at);

-- One row for each channel that has a `watch` in CONFIG_FILE.
CREATE TABLE watches (
    channel TEXT PRIMARY KEY,
    section TEXT NOT NULL,  -- a digest, which shows when the operator has changed it
    since INTEGER NOT NULL,  -- no message up to this time is taken for an alert
    skipped_at INTEGER NOT NULL DEFAULT 0,  -- when it last skipped one
    posted_at INTEGER NOT NULL DEFAULT 0,  -- of its latest post; 0 once an alert has followed that
    echoes INTEGER NOT NULL DEFAULT 0,  -- alerts in a row that each came soon after a post
    failures INTEGER NOT NULL DEFAULT 0,  -- in a row
    pause TEXT NOT NULL DEFAULT ''  -- why it is paused, if it is
) STRICT;

-- The latest alerts that a watch has taken up or skipped, without their text.
CREATE TABLE alerts (
    channel TEXT NOT NULL,
    message_id TEXT NOT NULL,
    at INTEGER NOT NULL,  -- when it was written, if it was skipped; else when it was taken up
    digest TEXT NOT NULL,  -- of its text; empty if it was skipped
    PRIMARY KEY (channel, message_id)
) STRICT, WITHOUT ROWID;

-- Commands that agents have left running. A row goes when its host has dropped the task, or a
-- while after the task's time limit.
CREATE TABLE background_tasks (
    key TEXT PRIMARY KEY,  -- the agent's session and the task's id
    turn INTEGER NOT NULL,  -- that started it
    conversation TEXT NOT NULL,
    host TEXT NOT NULL,
    access TEXT NOT NULL,  -- that the turn had
    command TEXT NOT NULL,
    left_at INTEGER NOT NULL,
    is_settled INTEGER NOT NULL DEFAULT 0  -- its thread is owed nothing more
) STRICT;
CREATE INDEX background_tasks_by_conversation ON background_tasks (conversation);

-- What OPS_CHANNEL has heard of. There is a row for each backend and platform at most.
CREATE TABLE episodes (
    name TEXT PRIMARY KEY,
    flare_ups INTEGER NOT NULL,
    ended_at INTEGER NOT NULL  -- 0 while it lasts
) STRICT;
