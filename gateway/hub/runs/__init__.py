"""One attempt at a turn, as the hub sees it: prepared, started on a host, and followed."""
