-- What OPS_CHANNEL has heard of. There is a row for each backend and platform at most.
CREATE TABLE episodes (
    name TEXT PRIMARY KEY,
    flare_ups INTEGER NOT NULL,
    ended_at INTEGER NOT NULL  -- 0 while it lasts
) STRICT;
