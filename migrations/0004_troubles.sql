-- What the daemon cannot do just now, for `status`, `doctor` and the metrics.
CREATE TABLE troubles (
    kind TEXT NOT NULL,
    subject TEXT NOT NULL,
    detail TEXT NOT NULL,
    since INTEGER NOT NULL,
    PRIMARY KEY (kind, subject)
) STRICT, WITHOUT ROWID;
