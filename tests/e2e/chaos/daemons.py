"""The hub and the workers, which the run starts again as a service manager would."""

import itertools
from contextlib import suppress

from gateway.chat.discord.login_limit import BURST, LoginBudget
from tests.e2e.harness import PATIENCE, Site
from tests.standins.chat import until

SLOTS = 4  # of each host


class Daemon(Site):
    """Each of its processes has a log of its own."""

    subcommand = ready_event = ""

    def __init__(self, root, disk, model):
        super().__init__(root, model=model)
        self.data = disk.folder / root.name
        self.env |= {"DATA_DIR": str(self.data), "MAX_CONCURRENT_TURNS": str(SLOTS)}
        self._starts = itertools.count(1)

    @property
    def runs(self):
        return self.process.returncode is None

    @property
    def is_ready(self):
        return bool(self.events(self.ready_event))

    async def launch(self):
        self.log = self.root / f"{next(self._starts):04}.log"
        await super().launch(self.subcommand)

    async def lives_to_see(self, condition, seconds=PATIENCE):
        """The condition's value, once it is true, or the time is up, or this process has ended."""
        with suppress(TimeoutError):
            await until(lambda: condition() or not self.runs, seconds)
        return condition()

    async def becomes_ready(self):
        return await self.lives_to_see(lambda: self.is_ready)


class Hub(Daemon):
    subcommand, ready_event = "serve", "connected"

    async def launch(self):
        # The run has more starts than Discord allows in a day, so it gives their logins back.
        if (logins := self.data / "discord-logins").exists():
            LoginBudget(logins).spend(-BURST)
        await super().launch()


class Worker(Daemon):
    subcommand, ready_event = "worker", "worker ready"
