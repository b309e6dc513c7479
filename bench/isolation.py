"""A network namespace with only loopback, so that no peer or agent CLI reaches anything else."""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys

UNSHARE = ("unshare", "--map-root-user", "--net")
INSIDE = "THREADHAND_BENCH_ISOLATED"
SIOCSIFFLAGS, IFF_UP = 0x8914, 0x1


def enter():
    """Start this program again inside one. False if this system cannot."""
    if os.environ.pop(INSIDE, "") == str(os.getpid()):
        with socket.socket() as handle:
            fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        return True
    if not shutil.which("unshare") or subprocess.call([*UNSHARE, "true"]):
        return False
    os.environ[INSIDE] = str(os.getpid())
    return os.execvp("unshare", [*UNSHARE, sys.executable, "-m", "bench", *sys.argv[1:]])
