"""Runs first in a closed sandbox: hands its listening sockets to the host, and becomes the program.

Usage: python -I -S bridge_script.py SOCKET TOKEN PORT,PORT,... PROGRAM [ARGUMENT ...]

Every start waits for this, so it imports the C modules behind `os`, `signal` and `socket`, which
load in a fraction of the time. `handover.py` is the other end.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import posix
import sys

_NO_NETWORK = 125
_CANNOT_RUN = 126
_NOT_FOUND = 127
_BACKLOG = 1024
_ANSWER_SECONDS = 60


def _listen(port: int) -> _socket.socket:
    listener = _socket.socket(_socket.AF_INET, _socket.SOCK_STREAM)
    listener.bind(("127.0.0.1", port))
    listener.listen(_BACKLOG)
    return listener


def _hand_over(path: str, token: str, ports: list[int]) -> None:
    listeners = [_listen(port) for port in ports]
    descriptors = b"".join(each.fileno().to_bytes(4, sys.byteorder) for each in listeners)
    host = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    host.settimeout(_ANSWER_SECONDS)
    host.connect(path)
    host.sendmsg([token.encode()], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptors)])
    if not host.recv(1):
        raise ConnectionError("the host turned it away")


def _original_environment() -> dict[bytes, bytes]:
    """The variables as they were before Python added LC_CTYPE to them."""
    with open("/proc/self/environ", "rb") as file:
        entries = [entry.partition(b"=") for entry in file.read().split(b"\0")]
    return {name: value for name, _, value in entries if name}


def _places(program: str) -> list[str]:
    """The paths at which to look for the program, as a shell would."""
    if "/" in program:
        return [program]
    search_path = posix.environ.get(b"PATH", b"/bin:/usr/bin")
    folders = search_path.decode(sys.getfilesystemencoding(), "surrogateescape").split(":")
    return [f"{folder or '.'}/{program}" for folder in folders]


def _become(argv: list[str]) -> int:
    """Replace this process with the program. If that fails, return the status as a shell would."""
    environment = _original_environment()
    for ignored_by_python in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(ignored_by_python, _signal.SIG_DFL)

    status, problem = _NOT_FOUND, "not found inside the sandbox"
    for path in _places(argv[0]):
        try:
            posix.execve(path, argv, environment)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            status, problem = _CANNOT_RUN, f"cannot be run: {error.strerror}"
    print(f"threadhand: {argv[0]}: {problem}", file=sys.stderr)
    return status


def _main() -> int:
    path, token, ports, *argv = sys.argv[1:]
    try:
        _hand_over(path, token, [int(port) for port in ports.split(",")])
    except OSError as error:
        print(f"threadhand: cannot connect the sandbox to its proxy: {error}", file=sys.stderr)
        return _NO_NETWORK
    return _become(argv)


if __name__ == "__main__":
    sys.exit(_main())
