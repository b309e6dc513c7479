"""The last part of `threadhand init`: it offers the settings that suit a team."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterator, Mapping

from gateway.cli.registries import registry_hosts
from gateway.host.sandbox import why_unavailable

_THREADS = "- each mention opens a thread with a session of its own (SESSION_SCOPE=thread)"
_SANDBOX = (
    "- agents edit and run commands unasked inside a sandbox, and only what leaves it asks\n"
    "  (SANDBOX=bubblewrap, AGENT_ACCESS=auto)"
)


def offer_team_setup(present: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Gives each variable that the person accepts. `present` is what the env file has now."""
    no_sandbox = asyncio.run(why_unavailable(os.environ))
    print(f"\nIn a team set-up:\n{_THREADS}")
    if no_sandbox:
        print(f"It would also have a sandbox, but none can start. {no_sandbox}")
        print("Once one can, run this again, or set SANDBOX=bubblewrap and AGENT_ACCESS=auto.")
    else:
        print(_SANDBOX)
    if not _agrees("Use the team set-up?"):
        return
    yield "SESSION_SCOPE", "thread"
    if no_sandbox:
        return
    yield "SANDBOX", "bubblewrap"
    yield "AGENT_ACCESS", "auto"

    print("\nAn agent's first connection to a host asks, and an admin can allow it for good.")
    if not present.get("NETWORK_ALLOW") and (hosts := registry_hosts(os.environ)):
        print(f"This machine's pip, uv and npm settings name {', '.join(hosts)}.")
        if _agrees("Let agents reach these unasked (NETWORK_ALLOW)?"):
            yield "NETWORK_ALLOW", ",".join(hosts)


def _agrees(question: str) -> bool:
    """Enter declines, so that a script that sends spare line ends gets what it asked for."""
    while True:
        answer = input(f"{question} [y/N] ").strip().lower()
        if answer in ("y", "yes"):
            return True
        if answer in ("", "n", "no"):
            return False
        print("Answer y or n.")
