"""A host whose agent can be started ahead, and conversations that begin on it."""

import itertools
from dataclasses import replace
from pathlib import Path

from backends.types import BackendEventResult
from tests.host.scripted import CAPABLE, Scripted, finish, sh, spec
from tests.standins.chat import until

_numbers = itertools.count(1)


class Agent(Scripted):
    """Each request is a shell command. `at_start` is one too, and stands for a hook."""

    def __init__(self, at_start="true", name="claude"):
        super().__init__(name=name, capabilities=replace(CAPABLE, sandbox=True))
        self.at_start = at_start
        self.ahead = {}  # the requests of its unused sessions, by directory
        self.started = []  # the directory of each that it has ever had

    async def start_ahead(self, request):
        if request.directory not in self.ahead:
            sh(request.directory, self.at_start)
            self.ahead[request.directory] = request
            self.started.append(request.directory)

    async def end_unused_session(self, directory):
        self.ahead.pop(directory, None)

    async def execute(self, request, on_event, authorize):
        self.requests.append(request)
        self.ahead.pop(request.directory, None)
        return BackendEventResult(sh(request.directory, request.message) or "done")


class Team:
    def __init__(self, runner, agent, **usual):
        self.runner, self.agent, self.usual = runner, agent, {"worktree": True, **usual}

    def first_turn(self, command="true", **fields):
        new = {"conversation": f"thread-{next(_numbers)}", "is_first_turn": True}
        return spec(command, **(self.usual | new | fields))

    async def begin(self, command="true", **fields):
        """The outcome of a new conversation's first turn."""
        return await finish(self.runner, self.first_turn(command, **fields))

    async def go_on(self, conversation, command="true", **fields):
        turn = spec(command, **(self.usual | fields), conversation=conversation)
        return await finish(self.runner, turn)

    async def spare(self, number=1):
        """The directory of the spare with this number, once it is ready."""
        await until(lambda: len(self.agent.started) >= number)
        return self.agent.started[number - 1]

    async def with_spare(self, **fields):
        """Have one made, by a first turn that finds none."""
        known = len(self.agent.started)
        await self.begin(**fields)
        return await self.spare(known + 1)


def place(outcome):
    assert not outcome.is_error, outcome.text
    return Path(outcome.directory)


def push_from_elsewhere(repo, command, branch="main"):
    sh(
        repo.parent,
        f"""rm -rf other; git clone -q remote.git other; cd other; {command}
        git add -A; git commit -qm other; git push -q origin HEAD:{branch}""",
    )
