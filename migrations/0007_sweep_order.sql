-- So that catch-up goes on where it was, after a reconnect or a restart.
ALTER TABLE places ADD COLUMN swept_at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE places ADD COLUMN stirred_at INTEGER NOT NULL DEFAULT 0;
