"""How to run each backend offline. A module here is named after its backend and exports `RIG`."""

import os
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

from backends import BackendAdapterConfig
from tests.programs import TOOLS, agent_cli


@dataclass(frozen=True, kw_only=True)
class Rig:
    # (home, model URL) -> its own variables, having written its config into home.
    configure: Callable[[Path, str], dict[str, str]]
    dialect: str
    backend: str | None = None  # where that is not the module's name
    program: str | None = None  # in .tools; tests are skipped without it
    modes: tuple[str, ...] = ("oneshot", "live")
    options: dict = field(default_factory=dict)  # more fields of BackendAdapterConfig
    unknown_session: str = "0199aaaa-bbbb-7ccc-8ddd-eeeeffff0000"
    error_status: int = 401  # one that it gives up on quickly
    # (request, task) -> the main agent's next `Reply`: it gives the task to a sub-agent as its
    # model would by default, and in the end says "REPORT: " and what it heard back. For a request
    # of the sub-agent's own it gives None, or the directive to follow. Unset: it has no sub-agents.
    delegate: Callable | None = None
    # Contract tests that cannot hold, as "test_name" or "test_name:mode", with the reason.
    quirks: dict[str, str] = field(default_factory=dict)


def names():
    found = (module.name for module in pkgutil.iter_modules(__path__))
    return sorted(name for name in found if not name.startswith("_"))


def rig(name):
    return import_module(f"{__name__}.{name}").RIG


def environment(name, home, model_url, scripted=False):
    """Every variable that the backend needs, with its config written into `home`.

    With `scripted`, a script of the test's own stands in for the real program.
    """
    chosen = rig(name)
    if chosen.program and not scripted:
        agent_cli(chosen.program)
    (home / "tmp").mkdir(parents=True, exist_ok=True)
    path = os.pathsep.join([str(TOOLS / "agents/node_modules/.bin"), os.environ["PATH"]])
    basics = {"HOME": str(home), "PATH": path, "TMPDIR": str(home / "tmp"), "LANG": "C.UTF-8"}
    return basics | chosen.configure(home, model_url)


def config(name, home, model_url, scripted=False, **options):
    env = environment(name, home, model_url, scripted)
    usual = {"env": env, "state_dir": home / "state", "timeout_ms": 200_000}
    return BackendAdapterConfig(**usual | rig(name).options | options)
