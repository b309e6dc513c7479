"""From a name to an adapter. Only the backend that is chosen gets imported."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, cast

from backends.types import BackendAdapter, BackendAdapterConfig, BackendError, BackendName

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

Factory = Callable[[BackendAdapterConfig], BackendAdapter]
PLUGIN_GROUP = "threadhand.backends"
_ALIASES = {"claude_code": BackendName.CLAUDE, "claude-code": BackendName.CLAUDE}
_WITHOUT_CLI: dict[str, str] = {
    BackendName.ANTHROPIC: "backends.direct.anthropic.factory",
    BackendName.OPENAI: "backends.direct.openai.factory",
    BackendName.ECHO: "backends.echo",
}


def backend_names() -> list[str]:
    """The built-in backends, then the installed plug-ins."""
    return list(dict.fromkeys([*(name.value for name in BackendName), *_plugins()]))


def canonical_name(typed: str) -> str:
    """A backend's name as we spell it, whether or not there is such a backend."""
    name = typed.strip().lower()
    return str(_ALIASES.get(name, name))


def resolve_backend_name(value: str | None = None) -> str:
    """Unset is `claude`. Raises `ValueError`, listing the valid names, for an unknown one."""
    name = canonical_name(value or "") or BackendName.CLAUDE
    if name in list(BackendName) or name in _plugins():
        return str(name)
    raise UnknownBackendError(
        f"Unknown backend {value!r}. Valid names: {', '.join(backend_names())}."
    )


class UnknownBackendError(BackendError, ValueError):
    pass


def create_backend(
    name: str | None = None, config: BackendAdapterConfig | None = None
) -> BackendAdapter:
    """Starts nothing: `validate()` says whether the backend can run."""
    return _factory(resolve_backend_name(name))(config or BackendAdapterConfig())


def _factory(name: str) -> Factory:
    if name in _WITHOUT_CLI:
        create: Factory = import_module(_WITHOUT_CLI[name]).create
    elif name in list(BackendName):
        return lambda config: _for_cli(name, config)
    else:
        plugin = _plugins()[name]
        try:
            create = cast(Factory, plugin.load())
        except Exception as error:
            raise BackendError(
                f"The backend plug-in {name} ({plugin.value}) failed to load: {error}. "
                "Reinstall or remove its package."
            ) from error
    return create


def _for_cli(name: str, config: BackendAdapterConfig) -> BackendAdapter:
    agent = import_module(f"backends.agents.{name}.spec").SPEC
    if config.mode == "live":
        from backends.cli.live.adapter import LiveAdapter

        return LiveAdapter(agent, config)
    from backends.cli.oneshot import OneShotAdapter

    return OneShotAdapter(agent, config)


def _plugins() -> dict[str, EntryPoint]:
    from importlib.metadata import entry_points

    return {point.name.lower(): point for point in entry_points(group=PLUGIN_GROUP)}
