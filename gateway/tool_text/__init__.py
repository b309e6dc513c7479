"""How a tool call reads to people. Rules, grants and fingerprints never see any of this."""
