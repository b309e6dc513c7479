"""Owns the chat connections, the database and the order of turns. `hub.py` builds its parts."""
