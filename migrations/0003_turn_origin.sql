-- A turn has an origin. `origin` is its kind, and `message_id` is its key, whatever the kind.
-- `author` is the turn's requester. `message` is the JSON `null` for a turn that has none.
ALTER TABLE turns ADD COLUMN origin TEXT NOT NULL DEFAULT 'message';
UPDATE turns SET origin = 'button' WHERE message_id GLOB '*+fix';

-- The same trigger with a list of columns, so that daily_spend can gain one.
DROP TRIGGER spend_added;
CREATE TRIGGER spend_added AFTER INSERT ON ledger WHEN new.cost_usd IS NOT NULL BEGIN
    INSERT INTO daily_spend (day, channel, author, usd)
    VALUES (new.day, new.channel, new.author, new.cost_usd)
    ON CONFLICT DO UPDATE SET usd = usd + excluded.usd;
END;
