-- What the source of a turn that no person started has to say about it.
ALTER TABLE turns ADD COLUMN access_limit TEXT NOT NULL DEFAULT '';
ALTER TABLE turns ADD COLUMN quotes TEXT NOT NULL DEFAULT '[]';
ALTER TABLE turns ADD COLUMN heading TEXT NOT NULL DEFAULT '';  -- until it is posted

-- The key of its thread, if that was opened after the conversation got its own key.
ALTER TABLE conversations ADD COLUMN place TEXT NOT NULL DEFAULT '';
CREATE INDEX conversations_by_place ON conversations (place) WHERE place != '';
