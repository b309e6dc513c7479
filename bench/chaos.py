"""The long chaos run: `python -m bench.chaos [--workers] [--no-look]`."""

import argparse
import asyncio
import sys
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

from tests.e2e import chaos


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--messages", type=int, default=2000)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--no-look", action="store_true", help="resend without looking first")
    parser.add_argument("--workers", action="store_true", help="a hub and two Temporal workers")
    options = parser.parse_args()
    async with AsyncExitStack() as stack:
        root = Path(tempfile.mkdtemp(prefix="threadhand-chaos-"))
        print(f"Logs and data are kept in {root}", flush=True)
        address = ""
        if options.workers:
            from tests.temporal import TemporalServer

            address = (await stack.enter_async_context(TemporalServer(root / "temporal"))).address
        tally = await chaos.run(
            root,
            seed=options.seed,
            messages=options.messages,
            kills=options.kills,
            look=not options.no_look,
            temporal=address,
        )
    print(tally)
    return int(any(tally.failures))


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
