"""The error with which any part of the hub can end a turn."""


class Rejected(Exception):
    """The request cannot run as it stands. The message becomes its reply."""
