-- A tool call that surely only reads. A turn that is cut short during one resumes by itself.
ALTER TABLE tool_calls ADD COLUMN harmless INTEGER NOT NULL DEFAULT 0;
