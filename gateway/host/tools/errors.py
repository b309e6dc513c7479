"""How a server fails. Each cause is one or more whole sentences."""

from backends.tools.calls import ToolError

MAX_MESSAGE_BYTES = 32 * 2**20
TOO_LARGE = f"It sent a message of more than {MAX_MESSAGE_BYTES // 2**20} MiB."


class ServerDown(Exception):
    """The connection could not be made, or is of no more use."""


class CallFailed(Exception):
    """One call got no result."""


class CallUnanswered(CallFailed):
    """It timed out, or the connection failed. The whole server may be down."""


class ServerUnavailable(ToolError):
    """The error that the model gets for a `CallUnanswered`. Its cause is already masked."""

    def __init__(self, server: str, cause: str) -> None:
        super().__init__(f"The server {server} gave no result. {cause}")
        self.server = server
        self.cause = cause
