"""The last part of `threadhand init`: it offers the settings that suit a team."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterator, Mapping

from gateway.cli.init.registries import registry_hosts
from gateway.host.sandbox import why_unavailable

_THREADS = "- each mention opens a thread that is a separate conversation (SESSION_SCOPE=thread)"
_SANDBOX = (
    "- the agent edits files and runs commands in a sandbox, and needs approval only to reach\n"
    "  outside it (SANDBOX=bubblewrap, AGENT_ACCESS=auto)"
)


def offer_team_setup(present: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yields each variable as it is accepted, so that it is kept if the input then ends.

    `present` is what the env file has now.
    """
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

    print("\nWhen an agent first connects to a host, the bot asks for approval in chat.")
    if not present.get("NETWORK_ALLOW") and (hosts := registry_hosts(os.environ)):
        print(f"This machine's pip, uv and npm settings name {', '.join(hosts)}.")
        if _agrees("Let agents reach these without approval (NETWORK_ALLOW)?"):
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
