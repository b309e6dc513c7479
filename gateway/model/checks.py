"""What `threadhand doctor` reports."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Check:
    """One line of `doctor`."""

    name: str
    state: Literal["ok", "warn", "fail"]
    detail: str = ""
    fix: str = ""


@dataclass(frozen=True)
class TrialReport:
    """What `doctor --channel` has found."""

    checks: list[Check]
    left_to_people: tuple[str, ...] = ()  # what no program can check
