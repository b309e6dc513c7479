-- A turn that waits for a usage limit to reset does not start before this time.
ALTER TABLE turns ADD COLUMN not_before INTEGER NOT NULL DEFAULT 0;

-- The messages in a thread of the bot's that were not for it, without their text.
CREATE TABLE remarks (
    platform TEXT NOT NULL,
    channel TEXT NOT NULL,
    thread TEXT NOT NULL,
    message_id TEXT NOT NULL,
    author TEXT NOT NULL,
    at INTEGER NOT NULL,
    is_question INTEGER NOT NULL,
    last_turn INTEGER NOT NULL,  -- the highest id of any turn when it was skipped
    UNIQUE (platform, channel, thread, message_id)
) STRICT;
CREATE INDEX remarks_by_age ON remarks (at);
CREATE INDEX turns_of_thread ON turns (platform, channel, thread, at);

-- Where a post can go if its place takes none. It is empty for one that can go nowhere else.
ALTER TABLE outbox ADD COLUMN route TEXT NOT NULL DEFAULT '';

-- What a running turn's run waits for, other than a person: 'slot', 'host', 'model' or nothing.
ALTER TABLE turns ADD COLUMN held_up_by TEXT NOT NULL DEFAULT '';

-- For `!log`: an answer that no recap may quote, and what an agent said between its tool calls.
ALTER TABLE turns ADD COLUMN other_answer TEXT NOT NULL DEFAULT '';
CREATE TABLE passages (
    turn INTEGER NOT NULL REFERENCES turns,
    run_id TEXT NOT NULL,
    before_tool_call TEXT NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (turn, run_id, before_tool_call)
) STRICT;
CREATE INDEX turns_with_a_run ON turns (conversation, started_at) WHERE run_id != '';

-- Its requester cannot allow it alone.
ALTER TABLE approvals ADD COLUMN needs_approver INTEGER NOT NULL DEFAULT 0;
-- The platform was too slow to say who can, so they have yet to be told.
ALTER TABLE approvals ADD COLUMN seeks_approvers INTEGER NOT NULL DEFAULT 0;
ALTER TABLE approvals ADD COLUMN is_reminded INTEGER NOT NULL DEFAULT 0;

-- What is posted about a card besides the card itself.
CREATE TABLE card_posts (
    key TEXT PRIMARY KEY,  -- in the outbox
    approval TEXT NOT NULL REFERENCES approvals,
    kind TEXT NOT NULL CHECK (kind IN ('copy', 'part', 'lost copy', 'reminder')),
    person TEXT NOT NULL DEFAULT '',  -- the approver in whose DM a copy is
    name TEXT NOT NULL DEFAULT ''
) STRICT;
CREATE INDEX card_posts_of_approval ON card_posts (approval);
CREATE INDEX open_approvals ON approvals (created_at) WHERE state = 'open';

-- For `!log`: the runs that ended with an error. The turn itself keeps only its latest answer.
CREATE TABLE failed_runs (
    turn INTEGER NOT NULL REFERENCES turns,
    run_id TEXT NOT NULL,
    at INTEGER NOT NULL,
    backend TEXT NOT NULL,
    error TEXT NOT NULL,
    PRIMARY KEY (turn, run_id)
) STRICT;
