"""How Copilot reaches its model from a closed sandbox: the operator's provider, or GitHub."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path

from backends.agents.copilot.environment import user_folder
from backends.cli.confined.confinement import Confinement, combined
from backends.cli.confined.key_commands import key_from_command
from backends.cli.confined.model_server import model_server
from backends.cli.json_settings import operators_json
from backends.cli.records import Json
from backends.cli.spec import LaunchContext
from backends.errors import CallError
from backends.sandbox import Needs
from backends.types import ErrorKind

_BASE_URL = "COPILOT_PROVIDER_BASE_URL"
_API_KEY = "COPILOT_PROVIDER_API_KEY"
_KEY_COMMAND = "COPILOT_PROVIDER_API_KEY_COMMAND"
_BEARER_TOKEN = "COPILOT_PROVIDER_BEARER_TOKEN"
# In both of these lists, the first that is set counts.
_GITHUB_TOKENS = ("COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN")
_KEY_FIELDS = ("bearerToken", "apiKey")
_GITHUB_HOSTS = ("api.github.com:443", "*.githubcopilot.com")
_MODEL_PATHS = (
    "/chat/completions",
    "/responses",
    "/models",
    "/v1/messages",
    "/v1/messages/count_tokens",
    "/openai/v1/chat/completions",
    "/openai/v1/responses",
    "/openai/deployments/*/chat/completions",
    "/openai/responses",
)


def providers_file(env: Mapping[str, str]) -> Path:
    return Path(env.get("COPILOT_PROVIDERS_CONFIG") or user_folder(env) / "providers.json")


def uses_github(env: Mapping[str, str]) -> bool:
    return not env.get(_BASE_URL)


def forge_tokens_as_login(env: Mapping[str, str]) -> tuple[str, ...]:
    """Names GH_TOKEN and GITHUB_TOKEN, if Copilot may need them to log in.

    The host pushes with these variables, so otherwise Copilot does not get them.
    """
    own, *of_forge = _GITHUB_TOKENS
    return tuple(of_forge) if uses_github(env) and not env.get(own) else ()


def token_variable(env: Mapping[str, str]) -> str | None:
    return next((name for name in _GITHUB_TOKENS if env.get(name)), None)


def way_to_models(context: LaunchContext, *, has_stored_login: bool) -> Confinement:
    """What Copilot needs to reach its models. Raises `CallError` if it has no usable login."""
    listed = _listed_providers(context)
    # Nothing else keeps it from trying GitHub as it starts. It then has no web tools.
    offline = Confinement(env={"COPILOT_OFFLINE": context.env.get("COPILOT_OFFLINE") or "true"})
    if not uses_github(context.env):
        return combined(listed, _provider_in_variables(context.env), offline)
    variable = token_variable(context.env)
    if variable or has_stored_login:
        return combined(listed, _github(context.env, variable))
    if listed.needs.substitutes:
        return combined(listed, offline)
    raise CallError(
        "Copilot has no login that a closed sandbox can use: the keyring and `gh` stay outside. "
        "Set COPILOT_GITHUB_TOKEN to a token that has only the Copilot Requests permission.",
        ErrorKind.AUTH,
    )


def _provider_in_variables(env: Mapping[str, str]) -> Confinement:
    variable = _BEARER_TOKEN if env.get(_BEARER_TOKEN) else _API_KEY
    key = env.get(variable, "")
    if variable == _API_KEY and env.get(_KEY_COMMAND):
        key = key_from_command(_KEY_COMMAND, env[_KEY_COMMAND], env)
    server = model_server("copilot", env[_BASE_URL], key, _MODEL_PATHS)
    variables: dict[str, str | None] = dict.fromkeys((_API_KEY, _KEY_COMMAND, _BEARER_TOKEN))
    variables |= {_BASE_URL: server.url, variable: server.key or None}
    if server.routes:
        variables["COPILOT_PROVIDER_TRANSPORT"] = None  # the relay carries no WebSockets
    has_headers = bool(env.get("COPILOT_PROVIDER_HEADERS"))
    return Confinement(
        needs=server.needs,
        env=variables,
        credentials_inside=("the headers in COPILOT_PROVIDER_HEADERS",) if has_headers else (),
    )


def _listed_providers(context: LaunchContext) -> Confinement:
    """The way to the providers in `providers.json`, and a copy of that file without keys."""
    path = providers_file(context.env)
    listing = operators_json(path)
    providers = listing.get("providers")
    if not isinstance(providers, list):
        return Confinement()
    ways = Confinement()
    copies = []
    for number, provider in enumerate(providers, start=1):
        if isinstance(provider, dict):
            way, copy = _listed_provider(f"copilot-provider-{number}", provider)
            ways = combined(ways, way)
            copies.append(copy)
    shown = context.file(path.name, json.dumps(listing | {"providers": copies}))
    return combined(ways, Confinement(needs=Needs(substitutes={path: shown})))


def _listed_provider(name: str, provider: Json) -> tuple[Confinement, Json]:
    key_field = next((field for field in _KEY_FIELDS if provider.get(field)), None)
    key = str(provider[key_field]) if key_field else ""
    server = model_server(name, str(provider.get("baseUrl")), key, _MODEL_PATHS)
    left_out = (*_KEY_FIELDS, "transport")
    copy = {field: value for field, value in provider.items() if field not in left_out}
    copy["baseUrl"] = server.url
    if key_field:
        copy[key_field] = server.key
    inside = (f"the headers of the provider {provider.get('name')}",) if "headers" in copy else ()
    return Confinement(needs=server.needs, credentials_inside=inside), copy


def _github(env: Mapping[str, str], variable: str | None) -> Confinement:
    """The way to GitHub's models. The token must be inside, since no relay can be named for it."""
    host = env.get("COPILOT_GH_HOST") or env.get("GH_HOST") or "github.com"
    host = host.removeprefix("https://").rstrip("/")
    hosts = _GITHUB_HOSTS if host == "github.com" else (f"*.{host}",)
    source = f"in {variable}" if variable else "of its login"
    return Confinement(
        needs=Needs(hosts=hosts),
        secrets_inside=(variable,) if variable else (),
        credentials_inside=(f"Copilot's GitHub token {source}",),
    )
