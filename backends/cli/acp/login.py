"""Logging an ACP agent in, in the ways that need neither a browser nor a terminal."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence

from backends.cli.records import Json
from backends.errors import CallError
from backends.types import ErrorKind

LOGIN_SECONDS = 30  # one that takes longer is waiting for a person
_BY_KEY = re.compile(r"api.?key", re.IGNORECASE)
_VARIABLE = re.compile(r"\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b")


def unattended_logins(methods: Sequence[Json], env: Mapping[str, str]) -> list[str]:
    """The ids of the methods that take a key, less those whose variables are not set."""
    return [
        method["id"]
        for method in methods
        if _takes_a_key(method) and all(env.get(name) for name in _variables(method))
    ]


async def log_in(
    call: Callable[[str, Json], Awaitable[Json]], method_ids: Sequence[str]
) -> list[str] | None:
    """Tries each method in turn. None once one has worked, or else why each one failed."""
    reasons = []
    for method_id in method_ids:
        try:
            await asyncio.wait_for(call("authenticate", {"methodId": method_id}), LOGIN_SECONDS)
        except TimeoutError:
            reasons.append(f"Logging in by {method_id} took more than {LOGIN_SECONDS} s.")
        except CallError as error:
            reasons.append(f"Logging in by {method_id} failed: {error}")
        else:
            return None
    return reasons


def login_error(said: str, reasons: Sequence[str], methods: Sequence[Json]) -> CallError:
    offered = "; ".join(_describe(method) for method in methods)
    lines = [said, *reasons, f"Its ways to log in: {offered}." if offered else ""]
    return CallError("\n".join(filter(None, lines)), ErrorKind.AUTH)


def _takes_a_key(method: Json) -> bool:
    if method.get("type") in ("env_var", "terminal"):
        return bool(method["type"] == "env_var")
    return bool(_BY_KEY.search(f"{method['id']} {method.get('name')}"))


def _variables(method: Json) -> list[str]:
    """Agents that predate the protocol's field for these name them in words."""
    if declared := method.get("vars"):
        return [each["name"] for each in declared if not each.get("optional")]
    return _VARIABLE.findall(str(method.get("description")))[:1]


def _describe(method: Json) -> str:
    name = str(method.get("name") or method["id"])
    unsaid = [variable for variable in _variables(method) if variable not in name]
    return f"{name} ({', '.join(unsaid)})" if unsaid else name
