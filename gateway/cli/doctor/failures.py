"""Turns an error message into a failed check."""

from __future__ import annotations

from gateway.model.checks import Check


def failed_check(name: str, problem: str) -> Check:
    """Split an error message, whose first sentence gives the cause and whose rest the fix."""
    cause, was_split, fix = problem.partition(". ")
    if was_split:
        cause += "."
    return Check(name, "fail", cause, fix)
