"""Works out what a push would publish, before anyone is asked. Start at `plan`."""
