"""Decides which hosts a conversation may reach, asks people, and keeps the record."""
