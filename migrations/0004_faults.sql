-- What the daemon cannot do just now, for `status`, `doctor` and the metrics.
CREATE TABLE troubles (
    kind TEXT NOT NULL,
    subject TEXT NOT NULL,
    detail TEXT NOT NULL,
    since INTEGER NOT NULL,
    PRIMARY KEY (kind, subject)
) STRICT, WITHOUT ROWID;

-- A parked turn has no run, and gets one when one of its cards is answered.
ALTER TABLE turns ADD COLUMN parked INTEGER NOT NULL DEFAULT 0;

-- Each `!access` and `!scope`, so that a request keeps the limits of the time when it was made.
-- The row whose `at` is 0 has what held before the first of them.
CREATE TABLE limits (
    conversation TEXT NOT NULL,
    name TEXT NOT NULL,
    at INTEGER NOT NULL,
    value TEXT NOT NULL,  -- as in the column of that name in `conversations`
    PRIMARY KEY (conversation, name, at)
) STRICT, WITHOUT ROWID;

-- Each scrape of the metrics counts the turns that wait for Continue.
CREATE INDEX paused_turns ON turns (owner, finished_at) WHERE state = 'paused';

-- A tool call that surely only reads. A turn that is cut short during one resumes by itself.
ALTER TABLE tool_calls ADD COLUMN harmless INTEGER NOT NULL DEFAULT 0;

-- So that catch-up goes on where it was, after a reconnect or a restart.
ALTER TABLE places ADD COLUMN swept_at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE places ADD COLUMN stirred_at INTEGER NOT NULL DEFAULT 0;

-- A call that runs over midnight has a row for each day, so `day` joins the ledger's key.
ALTER TABLE ledger RENAME TO old_ledger;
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
    PRIMARY KEY (turn, run_id, call, day)
) STRICT, WITHOUT ROWID;
-- The triggers come after the copy, since daily_spend has counted these rows already.
INSERT INTO ledger SELECT * FROM old_ledger;
DROP TABLE old_ledger;
CREATE INDEX ledger_by_day ON ledger (day);
CREATE INDEX ledger_by_conversation ON ledger (conversation, day);
CREATE TRIGGER spend_added AFTER INSERT ON ledger WHEN new.cost_usd IS NOT NULL BEGIN
    INSERT INTO daily_spend (day, channel, author, usd)
    VALUES (new.day, new.channel, new.author, new.cost_usd)
    ON CONFLICT DO UPDATE SET usd = usd + excluded.usd;
END;
CREATE TRIGGER spend_removed AFTER DELETE ON ledger WHEN old.cost_usd IS NOT NULL BEGIN
    UPDATE daily_spend SET usd = usd - old.cost_usd
    WHERE day = old.day AND channel = old.channel AND author = old.author;
END;

-- Marks are pruned by their age. Those from before count as made now.
ALTER TABLE marks ADD COLUMN made_at INTEGER NOT NULL DEFAULT 0;
UPDATE marks SET made_at = strftime('%s') * 1000000;
CREATE INDEX marks_by_age ON marks (made_at);

-- When a conversation's latest turn ended. It is 0 before that, and once it has been pruned.
ALTER TABLE conversations ADD COLUMN idle_since INTEGER NOT NULL DEFAULT 0;
UPDATE conversations SET idle_since = latest.finished_at
FROM (SELECT conversation, max(finished_at) AS finished_at FROM turns GROUP BY 1) AS latest
WHERE key = latest.conversation;
CREATE INDEX idle_conversations ON conversations (idle_since) WHERE idle_since > 0;
CREATE TRIGGER turn_ended AFTER UPDATE OF finished_at ON turns WHEN new.finished_at > 0 BEGIN
    UPDATE conversations SET idle_since = new.finished_at WHERE key = new.conversation;
END;
