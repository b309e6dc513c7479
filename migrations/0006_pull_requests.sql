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
    ended_at INTEGER NOT NULL DEFAULT 0  -- when it was seen merged or closed
) STRICT;
