-- What the source of a turn that no person started has to say about it.
ALTER TABLE turns ADD COLUMN access_limit TEXT NOT NULL DEFAULT '';
ALTER TABLE turns ADD COLUMN quotes TEXT NOT NULL DEFAULT '[]';
