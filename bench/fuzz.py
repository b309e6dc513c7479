"""Feed the hub damaged Slack and Discord payloads, with a good message after every few.

It fails if a good message goes unanswered, if a mention whose damage was only in its attachments,
blocks or the like gets no turn, or if any error reaches the log.
"""

import argparse
import asyncio
import sys
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path
from random import Random

from tests.chat.fuzzing.discord import discord_trial
from tests.chat.fuzzing.slack import slack_trial

TRIALS = {"slack": slack_trial, "discord": discord_trial}
PAYLOADS = 8  # before each good message
ATTEMPTS = 30  # for one seed, which has a new database and a new stand-in


def parse():
    parser = argparse.ArgumentParser(prog="python -m bench.fuzz", description=__doc__)
    parser.add_argument("--minutes", type=float, default=3, help="for each platform; by default 3")
    parser.add_argument("--platform", choices=TRIALS, help="by default both")
    parser.add_argument(
        "--seed", type=int, default=int(time.time()), help="the first; it counts up"
    )
    return parser.parse_args()


async def try_seed(name, seed, counts):
    random = Random(seed)
    with tempfile.TemporaryDirectory(prefix="threadhand-fuzz-") as folder:
        async with TRIALS[name](Path(folder), random) as trial:
            try:
                for _ in range(ATTEMPTS):
                    await trial.attempt(random.choice(trial.WAYS), PAYLOADS)
            finally:
                counts.update(trial.counts)


def fuzz(name, seed, minutes):
    """Returns whether every seed passed."""
    counts = Counter(failures=0)
    deadline = time.monotonic() + 60 * minutes
    while not counts["seeds"] or time.monotonic() < deadline:
        try:
            asyncio.run(try_seed(name, seed + counts["seeds"], counts))
        except Exception:
            traceback.print_exc()
            again = f"--platform {name} --seed {seed + counts['seeds']} --minutes 0"
            print(f"To see it again: python -m bench.fuzz {again}", file=sys.stderr)
            counts["failures"] += 1
        counts["seeds"] += 1
    figures = ", ".join(f"{what}: {count:,}" for what, count in sorted(counts.items()))
    print(f"{name}, from seed {seed}. {figures}", flush=True)
    return not counts["failures"]


def main():
    options = parse()
    names = [options.platform] if options.platform else TRIALS
    passed = [fuzz(name, options.seed, options.minutes) for name in names]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
