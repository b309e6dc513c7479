-- How much of the model's context each session takes up, in tokens. 0 is unknown.
ALTER TABLE sessions ADD COLUMN context_tokens INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD COLUMN context_limit INTEGER NOT NULL DEFAULT 0;
