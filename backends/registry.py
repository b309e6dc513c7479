"""From a name to an adapter. Only the backend that is chosen gets imported."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import TYPE_CHECKING, cast

from backends.process.environment import names_a_secret
from backends.types import BackendAdapter, BackendAdapterConfig, BackendError, BackendName

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

Factory = Callable[[BackendAdapterConfig], BackendAdapter]
PLUGIN_GROUP = "threadhand.backends"
_ALIASES = {"claude_code": BackendName.CLAUDE, "claude-code": BackendName.CLAUDE}
# The built-in backends that drive no CLI. Each of these modules has a `create`.
_FACTORY_MODULES: dict[str, str] = {
    BackendName.ANTHROPIC: "backends.direct.anthropic.factory",
    BackendName.OPENAI: "backends.direct.openai.factory",
    BackendName.ECHO: "backends.echo",
}


class UnknownBackendError(BackendError, ValueError):
    pass


def backend_names() -> list[str]:
    """The built-in backends, then the installed plug-ins."""
    built_in = [name.value for name in BackendName]
    return built_in + [name for name in _plugins() if name not in built_in]


def canonical_name(typed: str) -> str:
    """A backend's name as we spell it, whether or not there is such a backend."""
    name = typed.strip().lower()
    return str(_ALIASES.get(name, name))


def resolve_backend_name(value: str | None = None) -> str:
    """The backend's canonical name, which is `claude` if none is given.

    An unknown name raises a `ValueError` that lists the valid ones.
    """
    name = canonical_name(value or "") or BackendName.CLAUDE
    if name in list(BackendName) or name in _plugins():
        return str(name)
    raise UnknownBackendError(
        f"Unknown backend {value!r}. Valid names: {', '.join(backend_names())}."
    )


def create_backend(
    name: str | None = None, config: BackendAdapterConfig | None = None
) -> BackendAdapter:
    """Make a backend's adapter. This starts nothing: `validate()` says whether it can run."""
    name = resolve_backend_name(name)
    config = config or BackendAdapterConfig()
    if name in _FACTORY_MODULES:
        create: Factory = import_module(_FACTORY_MODULES[name]).create
        return create(config)
    if name in list(BackendName):
        return _create_cli_adapter(name, config)
    return _load_plugin(name)(config)


def key_variables(name: str, config: BackendAdapterConfig) -> set[str]:
    """The secret variables that a built-in backend takes by itself, without AGENT_ENV."""
    if name in _FACTORY_MODULES:
        return {f"{name.upper()}_API_KEY"}
    if name not in list(BackendName):
        return set()
    from backends.cli.program import inherited_environment

    if name == BackendName.ACP:  # the one ACP agent whose key we know is Claude's adapter
        name = BackendName.CLAUDE
    spec = import_module(f"backends.agents.{name}.spec").SPEC
    return set(filter(names_a_secret, inherited_environment(spec, replace(config, pass_env=()))))


def _create_cli_adapter(name: str, config: BackendAdapterConfig) -> BackendAdapter:
    spec = import_module(f"backends.agents.{name}.spec").SPEC
    if config.mode == "live":
        from backends.cli.live.adapter import LiveAdapter

        return LiveAdapter(spec, config)
    from backends.cli.oneshot import OneShotAdapter

    return OneShotAdapter(spec, config)


def _load_plugin(name: str) -> Factory:
    plugin = _plugins()[name]
    try:
        return cast(Factory, plugin.load())
    except Exception as error:
        raise BackendError(
            f"The backend plug-in {name} ({plugin.value}) failed to load: {error}. "
            "Reinstall or remove its package."
        ) from error


def _plugins() -> dict[str, EntryPoint]:
    from importlib.metadata import entry_points  # slow to import

    return {point.name.lower(): point for point in entry_points(group=PLUGIN_GROUP)}
