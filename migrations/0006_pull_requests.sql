-- A repository's name in CONFIG_FILE. It is empty for a plain workspace.
ALTER TABLE conversations ADD COLUMN repository TEXT NOT NULL DEFAULT '';
ALTER TABLE turns ADD COLUMN repository TEXT NOT NULL DEFAULT '';

-- Where a conversation's work goes. One that has a branch already keeps that name on the forge.
ALTER TABLE conversations ADD COLUMN forge_branch TEXT NOT NULL DEFAULT '';
ALTER TABLE conversations ADD COLUMN base_branch TEXT NOT NULL DEFAULT '';
ALTER TABLE conversations ADD COLUMN pull_request TEXT NOT NULL DEFAULT 'null';
ALTER TABLE conversations ADD COLUMN keeps_checkout INTEGER NOT NULL DEFAULT 0;
UPDATE conversations SET forge_branch = branch;

-- Each pull request that a conversation has pushed to.
CREATE TABLE pull_requests (
    id INTEGER PRIMARY KEY,
    url TEXT NOT NULL UNIQUE,
    conversation TEXT NOT NULL,
    repository TEXT NOT NULL,
    opened_by_us INTEGER NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('open', 'merged', 'closed')),  -- as last seen
    first_pushed_at INTEGER NOT NULL,
    last_pushed_at INTEGER NOT NULL,
    ended_at INTEGER NOT NULL DEFAULT 0  -- when it was seen merged or closed
) STRICT;

-- The pull requests that are followed just now.
CREATE TABLE follows (
    pull_request INTEGER PRIMARY KEY REFERENCES pull_requests,
    link TEXT NOT NULL,
    turn INTEGER NOT NULL REFERENCES turns,  -- says who hears of it, and where
    heeds_from INTEGER NOT NULL,  -- older comments are no news
    pushed_at INTEGER NOT NULL,  -- our latest push, or the start if there has been none
    pushed_commit TEXT NOT NULL DEFAULT '',
    approved_at INTEGER NOT NULL DEFAULT 0,
    covered_fixes INTEGER NOT NULL DEFAULT 0,  -- as the card of that approval said
    head TEXT NOT NULL,
    replaced_heads TEXT NOT NULL DEFAULT '[]',  -- by our pushes, until the forge shows a newer one
    revision TEXT NOT NULL DEFAULT '',  -- at which all of its comments were dealt with
    changed_at INTEGER NOT NULL
) STRICT;

-- What has happened on a followed pull request that the agent could fix.
CREATE TABLE blockers (
    id TEXT PRIMARY KEY,
    pull_request INTEGER NOT NULL REFERENCES follows,
    kind TEXT NOT NULL,
    head TEXT NOT NULL,
    headline TEXT NOT NULL,
    tickets TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('due', 'offered', 'taken')),
    taken_by TEXT NOT NULL DEFAULT '',  -- the key of that turn's origin
    at INTEGER NOT NULL  -- when it was told, or was offered again
) STRICT;
CREATE INDEX blockers_of_pull_request ON blockers (pull_request);
