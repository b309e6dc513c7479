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
