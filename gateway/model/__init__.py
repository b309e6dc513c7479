"""Plain types that the parts share, and the two seams: `chat` (platforms) and `runner` (hosts)."""
