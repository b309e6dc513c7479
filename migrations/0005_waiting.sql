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
