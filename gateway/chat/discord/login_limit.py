"""Discord resets a bot's token after 1,000 logins in a day. This keeps the count below that."""

import math
import os
import time
from pathlib import Path

BURST = 500  # logins that need not wait
# Seconds to earn one login back. That is 450 a day, so no 24 hours can hold more than 950.
INTERVAL = 192.0


class LoginBudget:
    """A token bucket, stored as the time at which it will be full again."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def left(self) -> int:
        """How many logins could be made now without waiting."""
        return int(BURST - self._seconds_until_full() / INTERVAL)

    def delay(self) -> float:
        """Seconds until the next login is affordable."""
        return max(0.0, self._seconds_until_full() - (BURST - 1) * INTERVAL)

    def spend(self, logins: int) -> None:
        full_at = time.time() + self._seconds_until_full() + logins * INTERVAL
        self._path.parent.mkdir(parents=True, exist_ok=True)
        # Overwritten in place at a fixed width: a kill cannot empty it, nor a full disk refuse it.
        descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
        with open(descriptor, "w") as file:
            file.write(f"{full_at:020.3f}\n")
            file.truncate()

    def _seconds_until_full(self) -> float:
        try:
            seconds = float(self._path.read_text()) - time.time()
        except (OSError, ValueError):
            return 0.0
        if not math.isfinite(seconds) or seconds < 0:
            return 0.0
        return min(seconds, BURST * INTERVAL)  # more would come from a clock that was set back
