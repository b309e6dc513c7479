"""Cursor CLI. Built from its documented formats, and never run against the real program."""
