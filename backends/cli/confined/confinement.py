"""How a CLI runs in a conversation's sandbox. Each CLI's module says so with these types."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path

from backends.cli.json_settings import section
from backends.cli.records import Json
from backends.process.environment import is_among, names_a_secret
from backends.sandbox import Needs

# A shorter key is a dummy for a local server, and would be found in ordinary words.
MIN_KEY_CHARS = 8
MCP_LOGINS = "the logins to your MCP servers"  # for `Confinement.credentials_inside`


@dataclass(frozen=True, kw_only=True)
class LoginFile:
    """A JSON file of the operator's, with tokens that the CLI refreshes.

    Each conversation gets a copy, and `backends.cli.confined.logins` keeps all of them in step.
    """

    state: Path  # one of `Needs.state`
    name: str
    # Makes the copy's content from the operator's. It should leave out whatever can stay outside.
    for_sandbox: Callable[[Json], Json]
    # Makes the operator's new content from the present one and a changed copy. An agent may have
    # written the copy, so this must take the tokens from it and nothing else.
    with_refreshed_tokens: Callable[[Json, Json], Json]


@dataclass(frozen=True, kw_only=True)
class Confinement:
    """The files, network and variables that a CLI gets in a sandbox.

    Calls may use the same process only if their confinements are equal.
    """

    needs: Needs = field(default_factory=Needs)
    # Laid over the inherited variables, and the launch sees the result. None removes one.
    env: Mapping[str, str | None] = field(default_factory=dict, repr=False)
    logins: tuple[LoginFile, ...] = field(default=(), compare=False)

    # These two are about a closed sandbox.
    # The secret variables that it cannot do without: names, or prefixes ending in `*`.
    secrets_inside: tuple[str, ...] = ()
    # Each credential that an agent can read there, such as "the subscription's login".
    credentials_inside: tuple[str, ...] = ()

    def variables(self, inherited: Mapping[str, str]) -> dict[str, str]:
        merged = {**inherited, **self.env}
        return {name: value for name, value in merged.items() if value is not None}

    def without_keys(self, inherited: Mapping[str, str], passed: Sequence[str]) -> dict[str, str]:
        """The variables for a closed sandbox: relayed keys become placeholders, and secrets go.

        A secret stays if `secrets_inside` names it, or `passed`, which lists those that the
        operator has asked for.
        """
        placeholders = {route.key: route.placeholder for route in self.needs.routes if route.key}
        wanted = [*passed, *self.secrets_inside]
        variables = {}
        for name, value in inherited.items():
            if not names_a_secret(name):
                variables[name] = self.with_placeholders(value)
            elif value in placeholders:
                variables[name] = placeholders[value]
            elif value in placeholders.values() or is_among(name, wanted):
                variables[name] = self.with_placeholders(value)
        return variables

    def with_placeholders(self, text: str) -> str:
        """The text, such as settings or headers, with a placeholder for each relayed key."""
        for route in self.needs.routes:
            if len(route.key) >= MIN_KEY_CHARS:
                text = text.replace(route.key, route.placeholder)
        return text


def servers_with_credentials(servers: Json, *fields: str) -> tuple[str, ...]:
    """Names the MCP servers whose keys an agent can read, for `Confinement.credentials_inside`.

    They are started inside the sandbox, so their keys must be there. `fields` are the settings of a
    server that may hold a key, beside `env` and `headers`.
    """
    return tuple(
        f"the variables and headers of the MCP server {name}"
        for name in servers
        if any(section(servers, name).get(each) for each in ("env", "headers", *fields))
    )


def combined(*parts: Confinement) -> Confinement:
    """All that any of them asks for. Where two set the same variable or file, the later counts."""
    return reduce(_both, parts, Confinement())


def _both(first: Confinement, second: Confinement) -> Confinement:
    one, other = first.needs, second.needs
    return Confinement(
        needs=Needs(
            state=one.state + other.state,
            readable=one.readable + other.readable,
            substitutes={**one.substitutes, **other.substitutes},
            routes=one.routes + other.routes,
            hosts=one.hosts + other.hosts,
            ports=one.ports + other.ports,
        ),
        env={**first.env, **second.env},
        logins=first.logins + second.logins,
        secrets_inside=first.secrets_inside + second.secrets_inside,
        credentials_inside=first.credentials_inside + second.credentials_inside,
    )
