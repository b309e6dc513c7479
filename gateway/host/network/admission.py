"""What the proxy asks about each connection, and what it is told."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Destination:
    """Where a program inside wants to connect."""

    host: str  # a name in lower-case ASCII with no final dot, or an address with no brackets
    port: int

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}"


@dataclass(frozen=True)
class Refusal:
    reason: str  # for the program that asked


# Gives the destination's addresses, and the same ones each time. Raises `OSError` if it has none.
Resolve = Callable[[], Awaitable[tuple[str, ...]]]


class Admission(Protocol):
    """Decides where one conversation's programs may connect."""

    async def admit(self, destination: Destination, resolve: Resolve) -> Refusal | None:
        """Return None to let the program connect to the addresses that `resolve` gave.

        This may wait for a person. It is cancelled if the program hangs up meanwhile.
        """
