"""The error that any part of the host may raise."""


class HostError(Exception):
    """The work cannot be done. The message is for the thread, and names the fix."""
