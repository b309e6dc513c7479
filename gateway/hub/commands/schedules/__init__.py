"""`!schedules`: the list of schedules, with their buttons."""
