"""Measure the installed daemon, and print one Markdown table."""

import argparse
import asyncio
import gc
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from importlib import import_module
from pathlib import Path

from bench import isolation, report
from bench.stage import Stage

# Each is a module here, with `async def measure(stage)` that yields rows.
MEASUREMENTS = (
    *("latency", "burst", "startup", "clis", "history"),
    *("soak", "catchup", "rate_limit", "resume", "render", "files", "workers"),
    *("cards", "loop_lag", "sandbox", "following", "schedules", "peers"),
    *("restart", "channels", "idle_worker", "repository"),
)
PROGRAMS = ("checkpoints", "chaos")  # these print their own reports
PEERS = ("nanobot", "takopi", "chicane")


def parse():
    known = (*MEASUREMENTS, *PROGRAMS)
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"{', '.join(known)}; by default all but chaos"
    )
    for peer in PEERS:
        parser.add_argument(f"--{peer}", metavar="COMMAND", help=f"such as /tmp/{peer}/bin/{peer}")
    parser.add_argument("--quick", action="store_true", help="small sizes, to check the set-up")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"no such measurement: {', '.join(unknown)}. Choose from {', '.join(known)}.")
    options.names = options.names or [name for name in known if name != "chaos"]
    return options


async def collect(name, options, rows):
    with tempfile.TemporaryDirectory(prefix="threadhand-bench-") as root:
        stage = Stage(Path(root), options.quick, options.nanobot, options.takopi, options.chicane)
        async for row in import_module(f"bench.{name}").measure(stage):
            rows.append(row)
            print(f"  {row.work}: {row.figure}  {row.comparison}", file=sys.stderr, flush=True)


def run(name, options, rows):
    """Whether it ran to its end. A missed target is a result, not a failure."""
    if name in PROGRAMS:
        small = ["--messages", "100", "--kills", "10"] if options.quick and name == "chaos" else []
        return subprocess.call([sys.executable, "-m", f"bench.{name}", *small]) == 0
    try:
        asyncio.run(collect(name, options, rows))
    except Exception:
        traceback.print_exc()
        rows.append(report.Row(name, "failed: see the error above"))
        return False
    return True


def main():
    options = parse()
    peers = [peer for peer in PEERS if getattr(options, peer)]
    if not isolation.enter() and peers:
        sys.exit(f"--{peers[0]} needs a network namespace, and `unshare -rn true` fails here.")
    machine, rows, failed = report.machine(), [], False
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # ends the daemons too
    gc.freeze()  # keeps our own collections short
    for name in options.names:
        began = time.monotonic()
        failed |= not run(name, options, rows)
        print(f"{name}: {time.monotonic() - began:.0f} s", file=sys.stderr, flush=True)
    if rows:
        print(f"\n{report.table(rows)}")
    print(f"\n{machine}")
    if options.quick:
        print("Quick sizes: these figures say nothing about the targets.")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
