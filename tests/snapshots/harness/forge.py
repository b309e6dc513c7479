"""The forge in memory, with what a host asks of one too."""

from tests.host.scripted import sh
from tests.hub.harness.forge import MemoryForge
from tests.hub.harness.seams import PullState


class ForgeWithRemote(MemoryForge):
    """Its pull requests follow their branches in a real repository."""

    def __init__(self, clock, remote):
        super().__init__(clock)
        self._remote = remote

    @property
    def pull(self):
        """The newest."""
        return list(self.pulls.values())[-1]

    async def get(self, link):
        if link in self.pulls:
            pull = self.pulls[link]
            pull.change(head=self._head_of(pull.shown.branch) or pull.shown.head)
        return await super().get(link)

    async def find(self, project, branch, *, ended=False):
        self._ask("find", branch)
        for link, pull in self.pulls.items():
            if pull.shown.branch == branch and (pull.shown.state is not PullState.OPEN) == ended:
                return await self.get(link)
        return None

    async def open(self, project, branch, base, proposal):
        number = 12 + len(self.pulls)
        return await self.get(self.add(number, branch=branch, base=base, title=proposal.title).link)

    async def retitle(self, link, title):
        self.pulls[link].change(title=title)

    def _head_of(self, branch):
        return sh(self._remote, f"git rev-parse -q --verify {branch} || true")
