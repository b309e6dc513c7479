"""How a server fails. Each message is one or more whole sentences, and is not yet masked."""

MAX_MESSAGE_BYTES = 32 * 2**20
TOO_LARGE = f"It sent a message of more than {MAX_MESSAGE_BYTES // 2**20} MiB."


class ServerDown(Exception):
    """The connection could not be made, or is of no more use."""


class CallFailed(Exception):
    """One call got no result. The connection may still work."""

    def __init__(self, message: str, *, lost_connection: bool = False) -> None:
        super().__init__(message)
        self.lost_connection = lost_connection
