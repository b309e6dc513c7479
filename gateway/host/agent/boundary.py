"""What `auto` and a closed sandbox mean for a call: who may make it, and what the agent is told.

Adapters know only the other four levels of access. Under `auto` they ask about every tool call, as
under `ask`, and the gate allows whatever stays inside the sandbox.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from backends.access import refusal
from backends.types import Access, BackendAdapterConfig, Capabilities

if TYPE_CHECKING:
    from gateway.settings import Settings

NO_SANDBOX = (
    "Access is `auto`, which needs a sandbox, and the machine that runs the agents has none. "
    "Set SANDBOX=bubblewrap there, or choose other access."
)

_IN_A_CLOSED_SANDBOX = (
    "You work in a sandbox, with a home folder of your own. It shows the working directory and "
    "the installed programs, and none of the team's credentials. The network is reached only "
    "through the proxy that is already set in your environment. A connection to a host that is not "
    "yet allowed waits while the team is asked. If it is refused or times out, do not look for "
    "another way to that host: say what you need, and you will be told the answer."
)
_UNDER_AUTO = (
    "Inside the sandbox you need nobody's approval: edit, install, test and commit as you see fit. "
    "Stay on the branch that you are given, and leave commits that were published as they are. "
    "You cannot push. Work leaves the sandbox when a person sends `!pr` in the chat, which opens a "
    "pull request, so suggest that when a change is ready."
)


def access_for_adapter(access: Access, capabilities: Capabilities) -> Access:
    if access is not Access.AUTO:
        return access
    return Access.ASK if capabilities.approvals else Access.FULL


def refusal_of_closed_sandbox(name: str, capabilities: Capabilities) -> str | None:
    if capabilities.sandbox or not capabilities.tools:
        return None
    return (
        f"{name} does not start its processes in the conversation's sandbox, so AGENT_ACCESS=auto "
        "and NETWORK_ALLOW would not hold. Choose another backend, or see docs/plugins.md."
    )


def refusal_of_alerts(name: str, capabilities: Capabilities, settings: Settings) -> str | None:
    if not capabilities.reads_anywhere or settings.sandbox != "off":
        return None
    return (
        f"{name} reads any file without asking, and outsiders can write an alert. "
        "Set SANDBOX=bubblewrap, or give the watched channel another backend."
    )


def refusal_on_host(
    name: str,
    capabilities: Capabilities,
    access: Access,
    config: BackendAdapterConfig,
    settings: Settings,
) -> str | None:
    """Why the backend cannot be held to this access on this host, with the fix. None if it can."""
    is_auto = access is Access.AUTO
    if is_auto and settings.sandbox == "off":
        return NO_SANDBOX
    is_closed = is_auto or settings.network_allow
    if is_closed and (problem := refusal_of_closed_sandbox(name, capabilities)):
        return problem
    if is_auto and settings.deny_rules and capabilities.tools and not capabilities.approvals:
        return (
            f"{name} does not consult us as it is set up, so DENY_RULES would not hold under "
            "AGENT_ACCESS=auto. Set BACKEND_MODE=live, or choose another backend."
        )
    return refusal(name, capabilities, access_for_adapter(access, capabilities), config)


def where_you_are(access: Access) -> str:
    """What the system prompt tells an agent about its closed sandbox."""
    if access is Access.AUTO:
        return f"{_IN_A_CLOSED_SANDBOX} {_UNDER_AUTO}"
    if access in (Access.ASK, Access.FULL):
        return _IN_A_CLOSED_SANDBOX
    return ""
