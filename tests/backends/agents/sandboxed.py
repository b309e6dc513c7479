"""Runs a real CLI in real sandboxes, as an operator with default settings would have it."""

from contextlib import asynccontextmanager
from dataclasses import replace

from backends import create_backend
from tests.backends import rigs
from tests.sandboxes import open_rooms

# With these, the rigs keep a CLI off the network. Here a closed sandbox must see to that.
_RIGS_SWITCHES = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "IS_SANDBOX", "COPILOT_OFFLINE")
KEY = "sk-the-operators-own-key"
# Prints whether the key, or a placeholder, is in a variable or anywhere in the home folder.
_SEARCH = "RUN: env | grep -arhoE 'sk-th[e][a-z-]*|placeholder-fo[r]' - ~ | sort -u"


@asynccontextmanager
async def rooms_for(agent, env=None, settings=None, *, closed=True, **options):
    """Gives the harness an adapter with these variables, of which None removes one.

    An open sandbox has the machine's network, so a test that uses one must say `closed=False`.
    """
    changes = dict.fromkeys(_RIGS_SWITCHES if closed else ()) | (env or {})
    usual = rigs.environment(agent.name, agent.home, agent.model.url)
    environ = {name: value for name, value in (usual | changes).items() if value is not None}
    config = rigs.config(agent.name, agent.home, agent.model.url, mode=agent.mode, **options)
    agent.adapter = adapter = create_backend(agent.name, replace(config, env=environ))
    async with open_rooms(agent.directory.parent, environ, **settings or {}) as rooms:
        try:
            yield rooms
        finally:
            await adapter.close()


async def assert_the_key_stays_outside(agent, rooms, **fields):
    found = (await agent.answer(_SEARCH, sandbox=await rooms.get(), **fields)).response_text
    assert any(KEY in value for value in agent.model.requests[-1].headers.values())
    assert "placeholder-for" in found
    assert KEY not in found
    assert rooms.tried == []
