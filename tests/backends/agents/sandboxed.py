"""Runs a real CLI in real sandboxes, as an operator with default settings would have it."""

from contextlib import asynccontextmanager
from dataclasses import replace

from backends import create_backend
from tests.backends import rigs
from tests.sandboxes import open_rooms

# With these, the rigs keep a CLI off the network. Here its sandbox must see to that.
_RIGS_SWITCHES = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "IS_SANDBOX", "COPILOT_OFFLINE")


@asynccontextmanager
async def rooms_for(agent, env=None, settings=None, **options):
    """Gives the harness an adapter with these variables, of which None removes one."""
    changes = dict.fromkeys(_RIGS_SWITCHES) | (env or {})
    usual = rigs.environment(agent.name, agent.home, agent.model.url)
    environ = {name: value for name, value in (usual | changes).items() if value is not None}
    config = rigs.config(agent.name, agent.home, agent.model.url, mode=agent.mode, **options)
    agent.adapter = adapter = create_backend(agent.name, replace(config, env=environ))
    async with open_rooms(agent.directory.parent, environ, **settings or {}) as rooms:
        try:
            yield rooms
        finally:
            await adapter.close()
