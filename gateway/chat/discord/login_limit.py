"""Discord resets a bot's token after 1,000 logins in a day. This keeps the count below that."""

import math
import os
import time
from pathlib import Path

BURST = 500
INTERVAL = 192.0  # earns back 450 logins a day, so no 24 hours can hold more than 950


class LoginBudget:
    """A token bucket, stored as the time at which it will be full again."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def left(self) -> int:
        return int(BURST - self._debt() / INTERVAL)

    def delay(self) -> float:
        """Seconds until the next login is affordable."""
        return max(0.0, self._debt() - (BURST - 1) * INTERVAL)

    def spend(self, logins: int) -> None:
        full_at = time.time() + self._debt() + logins * INTERVAL
        self._path.parent.mkdir(parents=True, exist_ok=True)
        # Overwritten in place at a fixed width: a kill cannot empty it, nor a full disk refuse it.
        with open(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
            file.write(f"{full_at:020.3f}\n")
            file.truncate()

    def _debt(self) -> float:
        try:
            debt = float(self._path.read_text()) - time.time()
        except (OSError, ValueError):
            return 0.0
        # The upper bound is for a clock that was set back.
        return min(max(debt, 0.0), BURST * INTERVAL) if math.isfinite(debt) else 0.0
