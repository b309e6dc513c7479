"""Logging an ACP agent in, in the ways that need neither a browser nor a terminal."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Mapping, Sequence

from backends.cli.acp.rpc import AgentError, RpcChannel
from backends.cli.records import Json
from backends.errors import CallError
from backends.types import ErrorKind

LOGIN_SECONDS = 30  # a login that takes longer is waiting for a person
_API_KEY = re.compile(r"api.?key", re.IGNORECASE)
_VARIABLE_NAME = re.compile(r"\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b")


def unattended_logins(methods: Sequence[Json], env: Mapping[str, str]) -> list[str]:
    """The ids of the login methods that take a key, and whose variables are all set."""
    return [
        method["id"]
        for method in methods
        if _takes_a_key(method) and all(env.get(name) for name in _required_variables(method))
    ]


async def log_in(
    channel: RpcChannel, method_ids: Sequence[str], offered: Sequence[Json], refusal: AgentError
) -> None:
    """Tries the login methods in order, until one works.

    If none does, it raises an error that quotes the agent's `refusal`, says why each method
    failed, and lists all that the agent `offered`.
    """
    problems = [str(refusal)]
    for method_id in method_ids:
        try:
            request = channel.request("authenticate", {"methodId": method_id})
            await asyncio.wait_for(request, LOGIN_SECONDS)
        except TimeoutError:
            problems.append(f"Logging in by {method_id} took more than {LOGIN_SECONDS} s.")
        except CallError as error:
            problems.append(f"Logging in by {method_id} failed: {error}")
        else:
            return
    if ways := "; ".join(_describe(method) for method in offered):
        problems.append(f"Its ways to log in: {ways}.")
    raise CallError("\n".join(filter(None, problems)), ErrorKind.AUTH) from refusal


def _takes_a_key(method: Json) -> bool:
    if method.get("type") == "env_var":
        return True
    if method.get("type") == "terminal":
        return False
    return bool(_API_KEY.search(f"{method['id']} {method.get('name')}"))


def _required_variables(method: Json) -> list[str]:
    if declared := method.get("vars"):
        return [variable["name"] for variable in declared if not variable.get("optional")]
    # Agents that are older than the `vars` field name their variable in the description.
    mentioned = _VARIABLE_NAME.search(str(method.get("description")))
    return [mentioned[0]] if mentioned else []


def _describe(method: Json) -> str:
    """The method's name, with any of its variables that the name does not mention."""
    name = str(method.get("name") or method["id"])
    variables = [variable for variable in _required_variables(method) if variable not in name]
    return f"{name} ({', '.join(variables)})" if variables else name
