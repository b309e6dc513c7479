import pytest

from backends import Access, TurnRequest, create_backend
from backends.direct.compaction import INSTRUCTIONS
from tests.backends import rigs
from tests.backends.direct import reference
from tests.backends.tools.person import Person

VENDORS = ["anthropic", "openai", "openai_responses"]  # the names of their rigs


def backend_of(vendor):
    return rigs.rig(vendor).backend or vendor


def only(*vendors):
    return pytest.mark.parametrize("vendor", vendors)


def conversation(body):
    """A request's messages, whichever API it is for."""
    return body["input"] if "input" in body else body["messages"]


def summarising(request):
    return request.system.strip() == INSTRUCTIONS


class Harness(Person):
    """One conversation with a direct backend."""

    def __init__(self, vendor, home, model):
        super().__init__()
        self.vendor, self.home, self.model = vendor, home, model
        self.directory = home / "work"
        self.directory.mkdir()
        self.session = None
        self._backends = []
        self.restart()

    def restart(self, url=None, **options):
        config = rigs.config(self.vendor, self.home, url or self.model.url, **options)
        self.backend = create_backend(backend_of(self.vendor), config)
        self._backends.append(self.backend)

    def script(self, *replies):
        """These replies first; then the stand-in follows directives again."""
        waiting = iter(replies)
        self.model.reply = lambda request: next(waiting, None)

    async def say(self, prompt, **fields):
        usual = {"directory": self.directory, "session_id": self.session, "access": Access.ASK}
        request = TurnRequest(prompt=prompt, **usual | fields)
        result = await self.backend.execute(request, self.on_event, self.authorize)
        self.session = result.session_id
        return result

    @property
    def sent(self):
        return self.model.requests[-1]

    @property
    def file(self):
        return self.home / "state/history" / f"{self.session}.jsonl"

    @property
    def prefix(self):
        return backend_of(self.vendor).upper()

    @property
    def cut_off(self):
        """The API's own word for a reply that reached the output limit."""
        return self.pick("max_tokens", "length", "max_output_tokens")

    def pick(self, *for_each_vendor):
        return for_each_vendor[VENDORS.index(self.vendor)]

    async def close(self):
        for backend in self._backends:
            await backend.close()

    def check_requests(self):
        for request in self.model.requests:
            reference.check(request.dialect, request.body)
