"""A real sandbox for a `TurnRequest`, as the host would give it."""

from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from gateway.host.sandbox.sandboxes import Sandboxes
from gateway.settings import Settings
from tests.programs import program


@dataclass
class Rooms:
    sandboxes: Sandboxes
    tried: list = field(default_factory=list)  # every "host:port" that reached the proxy
    refused: list = field(default_factory=list)  # those that would have needed a card

    async def get(self, conversation="c1", *, closed=True):
        async with self.sandboxes.of_conversation(conversation, within_boundary=closed) as sandbox:
            if sandbox.outlet and "admit" not in vars(sandbox.outlet.hosts):
                self._watch(sandbox.outlet.hosts)
            return sandbox

    def _watch(self, hosts):
        admit = hosts.admit

        async def watched(destination, resolve):
            self.tried.append(str(destination))
            refusal = await admit(destination, resolve)
            if refusal:
                self.refused.append(str(destination))
            return refusal

        hosts.admit = watched


@asynccontextmanager
async def open_rooms(root, environ, **settings):
    """`environ` is the operator's, and the working directory is `root / "work"`."""
    program("bwrap")
    chosen = Settings(sandbox="bubblewrap", data_dir=root / "data", environ=environ, **settings)
    sandboxes = await Sandboxes.open(chosen, root / "work")
    try:
        yield Rooms(sandboxes)
    finally:
        await sandboxes.close()
