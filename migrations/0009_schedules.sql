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
