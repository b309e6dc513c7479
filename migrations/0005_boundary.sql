-- The hosts for which an admin has pressed `Always allow`. `covers` is as in `grants`, and
-- `workspace` is empty for the host's default one.
CREATE TABLE allowed_hosts (
    workspace TEXT NOT NULL,
    covers TEXT NOT NULL,
    granted_by TEXT NOT NULL,
    granted_by_name TEXT NOT NULL,
    granted_at INTEGER NOT NULL,
    PRIMARY KEY (workspace, covers, granted_by)
) STRICT, WITHOUT ROWID;

-- Who has told a turn's agent what to do, besides its requester. `run_id` is the turn's latest
-- run at the time when they first did.
CREATE TABLE directors (
    turn INTEGER NOT NULL REFERENCES turns,
    person TEXT NOT NULL,
    run_id TEXT NOT NULL,
    PRIMARY KEY (turn, person)
) STRICT, WITHOUT ROWID;

-- The Discord servers whose members `*` means, unless DISCORD_GUILDS names them.
CREATE TABLE discord_guilds (
    id TEXT PRIMARY KEY,
    stored_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
