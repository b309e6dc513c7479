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
