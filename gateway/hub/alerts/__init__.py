"""A source of turns: the messages of other bots, in a channel that has a watch."""
