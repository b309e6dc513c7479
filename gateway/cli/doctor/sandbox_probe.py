"""Tries a sandbox from inside, for `doctor`. It runs as a script, and imports nothing of ours.

Its argument is JSON with `paths` to read and a `port` of the machine's loopback. It prints JSON.
"""

import json
import os
import socket
import subprocess
import sys
from urllib.parse import urlsplit

_SECONDS = 10


def can_read(path: str) -> bool:
    try:
        if os.path.isdir(path):
            return bool(os.listdir(path))
        with open(path, "rb") as file:
            return bool(file.read(1))
    except OSError:
        return False


def identity(path: str) -> list[int]:
    """It is the same wherever a folder is mounted. Empty if there is none."""
    try:
        status = os.stat(path)
    except OSError:
        return []
    return [status.st_dev, status.st_ino]


def can_connect(port: int) -> bool:
    try:
        with socket.create_connection(("127.0.0.1", port), _SECONDS):
            return True
    except OSError:
        return False


def proxy_refuses(port: int) -> bool:
    """Whether the proxy answers, and keeps us from that port."""
    proxy = urlsplit(os.environ.get("HTTP_PROXY", ""))
    try:
        with socket.create_connection((proxy.hostname, proxy.port or 0), _SECONDS) as connection:
            target = f"127.0.0.1:{port}"
            connection.sendall(f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n".encode())
            return b" 403 " in connection.makefile("rb").readline()
    except OSError:
        return False


def can_use_git() -> bool:
    try:
        return subprocess.run(["git", "init", "--quiet"], capture_output=True).returncode == 0
    except OSError:
        return False


def main() -> None:
    asked = json.loads(sys.argv[1])
    found = {
        "readable": [path for path in asked["paths"] if can_read(path)],
        "home": identity(os.path.expanduser("~")),
        "can_work": all(os.access(path, os.W_OK) for path in (".", os.path.expanduser("~"))),
        "can_use_git": can_use_git(),
        "reaches_loopback": can_connect(asked["port"]),
        "proxy_refuses": proxy_refuses(asked["port"]),
    }
    print(json.dumps(found))


if __name__ == "__main__":
    main()
