"""The frozen types and Protocols on the two seams: `chat` (platforms) and `run` (hosts)."""
