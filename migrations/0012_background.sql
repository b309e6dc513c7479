-- Commands that agents have left running. A row goes when its host has dropped the task, or a
-- while after the task's time limit.
CREATE TABLE background_tasks (
    key TEXT PRIMARY KEY,  -- the agent's session and the task's id
    turn INTEGER NOT NULL,  -- that started it
    conversation TEXT NOT NULL,
    host TEXT NOT NULL,
    access TEXT NOT NULL,  -- that the turn had
    command TEXT NOT NULL,
    left_at INTEGER NOT NULL,
    is_settled INTEGER NOT NULL DEFAULT 0  -- its thread is owed nothing more
) STRICT;
CREATE INDEX background_tasks_by_conversation ON background_tasks (conversation);
