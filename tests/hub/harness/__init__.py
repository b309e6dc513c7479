"""The hub in this process, between a chat service, a runner and a clock that a test controls."""
