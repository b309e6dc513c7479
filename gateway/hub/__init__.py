"""Owns the order of turns. A message goes `inbox` -> `dispatch` -> `runs` -> `outbox`."""
