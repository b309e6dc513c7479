"""How Codex reaches its model providers from a closed sandbox, with their keys outside."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from backends.agents.codex.user_settings import tables_in
from backends.cli.confined.model_server import ModelServer, may_hold_a_key, model_server
from backends.cli.records import Json
from backends.errors import BAD_JSON_ERRORS, CallError
from backends.types import ErrorKind

_OPENAI_URL = "https://api.openai.com/v1"
_CHATGPT_URL = "https://chatgpt.com/backend-api"
_REFRESH_URL = "https://auth.openai.com/oauth/token"
_LOCAL_PORTS = {"ollama": "11434", "lmstudio": "1234"}  # of its built-in local providers
# Not `/responses/*`, under which the account's stored answers can be read.
_PATHS = (
    "/responses",
    "/responses/compact",
    "/models",
    "/alpha/search",
    "/images/generations",
    "/images/edits",
)


@dataclass
class Providers:
    """What `reach_providers` has worked out for a closed sandbox."""

    servers: list[ModelServer] = field(default_factory=list)
    settings: Json = field(default_factory=dict)  # laid over the top level of the user's
    env: dict[str, str | None] = field(default_factory=dict)
    login_key: str = ""  # the placeholder for `auth.json`
    uses_login: bool = False
    credentials_inside: list[str] = field(default_factory=list)


def reach_providers(config: Json, env: Mapping[str, str], login_key: str) -> Providers:
    """Works out the way to each provider. `login_key` is the key of Codex's login, or ""."""
    providers = Providers()
    chosen = config.get("model_provider", "openai")
    tables = tables_in(config, "model_providers")
    providers.uses_login = chosen == "openai" or any(map(_takes_login, tables.values()))

    # The others are reached too, since a sub-agent or an older session may use one.
    tables_inside = {}
    for number, (name, table) in enumerate(tables.items()):
        try:
            tables_inside[name] = _reach_custom(providers, f"codex-{number}", table, env, login_key)
        except (CallError, *BAD_JSON_ERRORS) as error:
            if name == chosen:
                problem = f"Codex's config.toml has a faulty [model_providers.{name}]: {error}"
                raise CallError(problem, ErrorKind.FAILED) from error
    providers.settings["model_providers"] = tables_inside

    if chosen == "openai":
        _reach_openai(providers, config.get("openai_base_url"), login_key)
    elif chosen in _LOCAL_PORTS:
        port = env.get("CODEX_OSS_PORT") or _LOCAL_PORTS[chosen]
        url = env.get("CODEX_OSS_BASE_URL") or f"http://localhost:{port}/v1"
        providers.env["CODEX_OSS_BASE_URL"] = _reach(providers, "codex-local", url, "").url
    return providers


def subscription_servers(config: Json, env: Mapping[str, str]) -> list[ModelServer]:
    """The servers that take a ChatGPT login's tokens, and the one that refreshes them."""
    urls = (
        _CHATGPT_URL,
        config.get("chatgpt_base_url") or _CHATGPT_URL,
        env.get("CODEX_REFRESH_TOKEN_URL_OVERRIDE") or _REFRESH_URL,
    )
    return [model_server("chatgpt", url, "", ()) for url in urls]


def _reach_openai(providers: Providers, base_url: str | None, login_key: str) -> None:
    if base_url or login_key:
        server = _reach(providers, "openai", base_url or _OPENAI_URL, login_key)
        providers.settings["openai_base_url"] = server.url
        providers.login_key = server.key
    else:
        _reach_by_login(providers)


def _reach_custom(
    providers: Providers, route_name: str, table: Json, env: Mapping[str, str], login_key: str
) -> Json:
    """Adds the way to one of the operator's providers, and returns its table for the sandbox."""
    table = _with_values_of_variables(table, env, providers)
    if "aws" in table or ("base_url" not in table and "name" not in table):
        return table  # settings for a built-in provider
    if login_key and _takes_login(table):
        table["experimental_bearer_token"] = login_key
        table["requires_openai_auth"] = False
    if "auth" in table or "gateway_oauth" in table:
        providers.credentials_inside.append("the token that a model provider's own login fetches")
    if "base_url" not in table and _takes_login(table):
        _reach_by_login(providers)
        return table
    _keep_key_outside(providers, route_name, table)
    return table


def _keep_key_outside(providers: Providers, route_name: str, table: Json) -> None:
    """Puts the relay's URL and placeholder into the table. A second key has to stay inside."""
    headers = table["http_headers"]
    secrets = [table.get("experimental_bearer_token")]
    secrets += [value for name, value in headers.items() if may_hold_a_key(name)]
    key, *more_keys = [secret for secret in secrets if secret] or [""]
    server = _reach(providers, route_name, table.get("base_url", _OPENAI_URL), key)
    table["base_url"] = server.url
    if server.routes:
        table["supports_websockets"] = False
    if table.get("experimental_bearer_token"):
        table["experimental_bearer_token"] = server.key
    for name, value in headers.items():
        if key and may_hold_a_key(name):
            headers[name] = value.replace(key, server.key)
    more_keys += filter(may_hold_a_key, table.get("query_params", ()))
    if any(not key or key not in other for other in more_keys):
        providers.credentials_inside.append("a model provider's second key, or one in its URL")


def _with_values_of_variables(table: Json, env: Mapping[str, str], providers: Providers) -> Json:
    """The table with the values of the variables that it names. Those are then unset inside.

    A key's variable that is not set stays named, so that Codex can say which is missing.
    """
    table = dict(table)
    if key := env.get(table.get("env_key", "")):
        providers.env[table.pop("env_key")] = None
        table["experimental_bearer_token"] = key
    headers = dict(table.get("http_headers", {}))
    for header, variable in table.pop("env_http_headers", {}).items():
        if value := env.get(variable):
            providers.env[variable] = None
            headers[header] = value
    return table | {"http_headers": headers}


def _takes_login(table: Json) -> bool:
    has_own_key = "env_key" in table or "experimental_bearer_token" in table
    return bool(table.get("requires_openai_auth")) and not has_own_key


def _reach_by_login(providers: Providers) -> None:
    """Allows both of OpenAI's servers. With no base URL, Codex picks one by its kind of login."""
    for url in (_OPENAI_URL, _CHATGPT_URL):
        _reach(providers, "openai", url, "")


def _reach(providers: Providers, route_name: str, url: str, key: str) -> ModelServer:
    server = model_server(route_name, url, key, _PATHS)
    providers.servers.append(server)
    return server
