"""The long chaos run: `python -m bench.chaos [--workers] [--no-look]`."""

import argparse
import asyncio
import sys
import tempfile
from pathlib import Path

from tests.e2e import chaos


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--messages", type=int, default=3000)
    parser.add_argument("--kills", type=int, default=500)
    parser.add_argument(
        "--aimed-kills", type=int, help="at alerts and scheduled runs; a fifth as many as --kills"
    )
    parser.add_argument(
        "--no-look", dest="look", action="store_false", help="resend without looking first"
    )
    parser.add_argument("--workers", action="store_true", help="a hub and two Temporal workers")
    options = parser.parse_args()
    if options.aimed_kills is None:
        options.aimed_kills = options.kills // 5
    plan = chaos.Plan(**vars(options))
    root = Path(tempfile.mkdtemp(prefix="threadhand-chaos-")).resolve()
    print(f"Logs and data are kept in {root}", flush=True)
    tally = asyncio.run(chaos.run(root, plan))
    print(tally)
    return 1 if tally.failures else 0


if __name__ == "__main__":
    sys.exit(main())
