"""How OpenCode reaches its providers from a closed sandbox. A key stays outside if it can."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from backends.agents.opencode.catalogue import Listing, catalogue, listing_in, providers_with_key
from backends.agents.opencode.login import is_only_a_key, key_in, stored_logins
from backends.agents.opencode.user_settings import effective_section, effective_setting
from backends.cli.confined.clouds import aws_login, azure_login, google_login, vertex_host
from backends.cli.confined.confinement import Confinement, combined
from backends.cli.confined.model_server import host_of, may_hold_a_key, model_server
from backends.cli.json_settings import section
from backends.cli.records import Json
from backends.sandbox import Needs

_FREE_PROVIDER = "opencode"  # it has models that need no key
_URL_VARIABLES = {"anthropic": "ANTHROPIC_BASE_URL", "openai": "OPENAI_BASE_URL"}
# Beside the provider's own server.
_SUBSCRIPTION_HOSTS = {"openai": ("auth.openai.com", "chatgpt.com")}
_PATHS = (
    "*/chat/completions",
    "*/responses",
    "*/messages",
    "*/models",
    "*/models/*:generateContent",
    "*/models/*:streamGenerateContent",
)


@dataclass(frozen=True, kw_only=True)
class Reach:
    """How one provider is reached."""

    confinement: Confinement
    # Its `apiKey`, `baseURL` and `headers` inside. None: they stay as the operator wrote them.
    options: Json | None = None
    # For a provider with several base URLs: the start that they share, and the relay's URL for it.
    redirects: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class _Provider:
    name: str
    options: Json
    login: Json
    urls: tuple[str, ...]
    variables: tuple[str, ...]


def reach_providers(env: Mapping[str, str], model: str | None) -> dict[str, Reach]:
    """Each provider that is enabled and has settings, a login or a key, or serves the model."""
    configured = effective_section(env, "provider")
    logins = stored_logins(env)
    listings = catalogue(env)
    names = [*configured, *logins, *providers_with_key(env)]
    if model := model or str(effective_setting(env, "model") or ""):
        names.append(model.partition("/")[0])

    reaches = {}
    for number, name in enumerate(_enabled(names or [_FREE_PROVIDER], env)):
        settings = section(configured, name)
        listing = listings.get(name, Listing())
        provider = _Provider(
            name=name,
            options=section(settings, "options"),
            login=section(logins, name),
            urls=_urls(name, settings, listing, env),
            variables=listing_in(settings).variables or listing.variables,
        )
        reaches[name] = _on_cloud(provider, env) or _reach(provider, f"opencode-{number}", env)
    return reaches


def _enabled(names: list[str], env: Mapping[str, str]) -> list[str]:
    only = effective_setting(env, "enabled_providers")
    disabled = effective_setting(env, "disabled_providers")
    if isinstance(only, list):
        names = [name for name in names if name in only or "://" in name]
    if isinstance(disabled, list):
        names = [name for name in names if name not in disabled]
    return sorted(set(names))


def _urls(name: str, settings: Json, listing: Listing, env: Mapping[str, str]) -> tuple[str, ...]:
    if "://" in name:  # a login to an organisation's server, which hands out a configuration
        return (name,)
    if base_url := section(settings, "options").get("baseURL"):
        return (str(base_url),)
    own_urls = listing_in(settings).urls
    if settings.get("api"):
        return own_urls
    in_variable = env.get(_URL_VARIABLES.get(name, ""))
    return (*([in_variable] if in_variable else listing.urls), *own_urls)


def _reach(provider: _Provider, route_name: str, env: Mapping[str, str]) -> Reach:
    """The way to one provider: through the relay, if it has one server and a plain key or none."""
    base_url = _shared_start(provider.urls)
    is_plain_login = not provider.login or is_only_a_key(provider.login)
    if not (base_url and is_plain_login):
        return _with_credentials_inside(provider, env)

    headers = {name: str(value) for name, value in section(provider.options, "headers").items()}
    secrets = [value for name, value in headers.items() if value and may_hold_a_key(name)]
    keys = [
        provider.options.get("apiKey"),
        key_in(provider.login),
        *map(env.get, provider.variables),
    ]
    api_key = str(next(filter(None, keys), ""))
    key = api_key or next(iter(secrets), "")
    server = model_server(route_name, base_url, key, _PATHS)

    options: Json = {"apiKey": server.key} if api_key else {}
    if headers:
        options["headers"] = {
            name: value.replace(key, server.key) if value in secrets else value
            for name, value in headers.items()
        }
    has_second_key = any(key not in secret for secret in secrets)
    inside = (f"a second key in the headers for {provider.name}",) if has_second_key else ()
    confinement = Confinement(needs=server.needs, credentials_inside=inside)
    if len(provider.urls) == 1:
        return Reach(confinement=confinement, options=options | {"baseURL": server.url})
    redirects = {base_url: server.url} if server.routes else {}
    return Reach(confinement=confinement, options=options, redirects=redirects)


def _shared_start(urls: tuple[str, ...]) -> str | None:
    """What all the URLs start with. None if their servers differ, or one holds a variable."""
    origins = {urlsplit(url)[:2] for url in urls}
    if len(origins) != 1 or any("${" in url for url in urls):
        return None
    if len(urls) == 1:
        return urls[0]
    [(scheme, address)] = origins
    path = posixpath.commonpath([urlsplit(url).path or "/" for url in urls])
    return f"{scheme}://{address}{path.rstrip('/')}"


def _with_credentials_inside(provider: _Provider, env: Mapping[str, str]) -> Reach:
    """The way without the relay, for a subscription or a provider whose server is unknown."""
    servers = [
        model_server(provider.name, url, "", _PATHS) for url in provider.urls if "${" not in url
    ]
    is_subscription = provider.login.get("type") == "oauth"
    has_key = (
        provider.login or provider.options.get("apiKey") or any(map(env.get, provider.variables))
    )
    what = "login" if is_subscription else "key"
    needs = Needs(
        hosts=(
            *(host for server in servers for host in server.hosts),
            *(_SUBSCRIPTION_HOSTS.get(provider.name, ()) if is_subscription else ()),
        ),
        ports=tuple(port for server in servers for port in server.ports),
    )
    confinement = Confinement(
        needs=needs,
        secrets_inside=() if is_subscription else provider.variables,
        credentials_inside=(f"the {what} for {provider.name}",) if has_key else (),
    )
    return Reach(confinement=confinement)


def _on_cloud(provider: _Provider, env: Mapping[str, str]) -> Reach | None:
    """The way to a provider on AWS, Google Cloud or Azure. None for any other."""
    options = provider.options
    hosts: list[str] = []
    if provider.name.startswith("amazon-bedrock"):
        login = aws_login(env, options.get("region"))
    elif provider.name.startswith("google-vertex"):
        login = google_login(env)
        variables = ("GOOGLE_VERTEX_LOCATION", "GOOGLE_CLOUD_LOCATION", "VERTEX_LOCATION")
        locations = [options.get("location"), *map(env.get, variables), "us-central1", "global"]
        hosts += map(vertex_host, filter(None, locations))
    elif provider.name.startswith("azure"):
        login = azure_login()
        resource = options.get("resourceName") or env.get("AZURE_RESOURCE_NAME")
        if resource := resource or section(provider.login, "metadata").get("resourceName"):
            hosts.append(f"{resource}.openai.azure.com")
        if resource := env.get("AZURE_COGNITIVE_SERVICES_RESOURCE_NAME"):
            hosts.append(f"{resource}.cognitiveservices.azure.com")
    else:
        return None
    if url := options.get("baseURL") or options.get("endpoint"):
        hosts.append(host_of(provider.name, url))
    return Reach(confinement=combined(login, Confinement(needs=Needs(hosts=tuple(hosts)))))
