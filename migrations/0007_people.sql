-- A turn that waits for a usage limit to reset does not start before this time.
ALTER TABLE turns ADD COLUMN not_before INTEGER NOT NULL DEFAULT 0;
