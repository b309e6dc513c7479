"""Claude Code's stream-json protocol, which live mode speaks."""
