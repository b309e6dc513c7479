"""The frozen types and Protocols on the two seams: `chat` (platforms) and `runner` (hosts)."""
