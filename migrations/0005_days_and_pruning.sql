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
