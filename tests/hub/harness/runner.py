"""A `Runner` whose runs a test carries out step by step."""

import asyncio
from dataclasses import replace

from tests.hub.harness.seams import (
    AgentSession,
    ApprovalRequest,
    Charge,
    HostInfo,
    Job,
    Outcome,
    Progress,
    RunLost,
    ToolKind,
    ToolState,
    Usage,
)


def command(text, **fields):
    """A call of the shell."""
    return ToolState(id=text, name="Bash", kind=ToolKind.EXECUTE, command=text, **fields)


def cost(dollars, backend="claude", **fields):
    """The charges of one call of 110 tokens."""
    usage = Usage(prompt_tokens=100, completion_tokens=10, cost_usd=dollars, **fields)
    return (Charge(backend, usage),)


class Run:
    """Each step returns once the hub has settled."""

    def __init__(self, runner, spec):
        self.spec = spec
        self.decisions = []
        self.cancelled = False
        self.progress = Progress()
        self.end = None  # an outcome, or an error for whoever watches
        self.changed = asyncio.Event()
        self._runner = runner
        self._requests = 0
        known = {session.backend: session for session in spec.sessions}
        new = AgentSession(spec.backend, f"session-{len(runner.runs) + 1}")
        self.session = known.get(spec.backend, new) if spec.job in (Job.PROMPT, Job.MEND) else None

    async def show(self, **progress):
        self.update(**progress)
        await self._runner.clock.settle()

    async def ask(self, subject, grant=""):
        self._requests += 1
        request = ApprovalRequest(
            id=str(self._requests),
            subject=subject,
            directory="/repo",
            fingerprint=repr(subject),
            grant=grant,
        )
        await self.show(requests=(*self.progress.requests, request))

    async def finish(self, text=None, **outcome):
        self.conclude(text, **outcome)
        await self._runner.clock.settle()

    async def lose(self, reason=""):
        await self.fail(RunLost(reason))

    async def fail(self, error):
        self.end = error
        self.changed.set()
        await self._runner.clock.settle()

    def update(self, **progress):
        self.progress = replace(self.progress, **progress)
        self.changed.set()

    def conclude(self, text=None, **outcome):
        so_far = Outcome(
            text=f"Done: {self.spec.text or self.spec.job}" if text is None else text,
            host=self.progress.host,
            backend=self.spec.backend,
            session=self.session,
            tools=self.progress.tools,
            notices=self.progress.notices,
            charges=self.progress.charges,
        )
        self.end = replace(so_far, **outcome)
        self.changed.set()


class ScriptedRunner:
    """Answers `Done: TEXT` at once, unless the text starts with `slow` or the job is a slow one."""

    def __init__(self, clock):
        self.clock = clock
        self.survives_restart = False
        self.slots = 8
        self.problems = ()
        self.slow_jobs = set()
        self.stops_at_once = True
        self.hears_answers = True
        self.outcome = {}  # fields for the outcome of each run that is answered at once
        self.runs = []
        self._known = {}

    @property
    def last(self):
        return self.runs[-1]

    def texts(self):
        """What each run was asked, in the order in which they started."""
        return [run.spec.text for run in self.runs]

    async def open(self): ...

    async def close(self):
        if not self.survives_restart:
            self._known.clear()

    async def hosts(self):
        return [HostInfo("scripted", self.slots, ("claude",), self.problems)]

    async def start(self, spec):
        if spec.run_id in self._known:
            return
        run = self._known[spec.run_id] = Run(self, spec)
        self.runs.append(run)
        if not (spec.text.startswith("slow") or spec.job in self.slow_jobs):
            run.conclude(**self.outcome)

    async def watch(self, run_id):
        if not (run := self._known.get(run_id)):
            raise RunLost
        while not run.end:
            run.changed.clear()
            yield run.progress
            await run.changed.wait()
        if isinstance(run.end, Exception):
            raise run.end
        yield run.end

    async def answer(self, run_id, request_id, decision):
        run = self._known[run_id]
        if request_id == run.progress.slot_request:
            run.update(slot_request="")
        others = tuple(request for request in run.progress.requests if request.id != request_id)
        if self.hears_answers and others != run.progress.requests:
            run.decisions.append(decision)
            run.update(requests=others)

    async def cancel(self, run_id):
        if run := self._known.get(run_id):
            run.cancelled = True
            if self.stops_at_once and not run.end:
                run.conclude("Stopped.", stopped=True)
