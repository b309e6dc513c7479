"""A source of turns: schedules and reminders."""
