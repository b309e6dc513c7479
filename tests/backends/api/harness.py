from backends import Access, TurnRequest, create_backend
from tests.backends import rigs
from tests.backends.api import reference
from tests.backends.tools.person import Person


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
        self.backend = create_backend(self.vendor, config)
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

    def pick(self, anthropic, openai):
        return anthropic if self.vendor == "anthropic" else openai

    async def close(self):
        for backend in self._backends:
            await backend.close()

    def check_requests(self):
        for request in self.model.requests:
            reference.check(self.vendor, request.body)
