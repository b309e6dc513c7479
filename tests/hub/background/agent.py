"""An agent that leaves commands running, and keeps them in the list that real ones use."""

from backends.background import BackgroundTask
from backends.cli.live.task_list import TaskList
from backends.types import BackendEventResult, ErrorKind
from tests.hub.harness.agent import ScriptedAgent


class LeavingAgent(ScriptedAgent):
    """`start X` leaves X running. Any other request leaves `again` running, if that is set."""

    def __init__(self):
        super().__init__()
        self.tasks = TaskList(on_finished=lambda task: None)
        self.stopped = []
        self.again = ""
        self.fails = False

    def background_tasks(self):
        return self.tasks.all()

    async def drop_tasks(self, keys):
        await self.tasks.drop(keys)

    async def close(self):
        self.tasks = TaskList(on_finished=lambda task: None)

    def running(self, command):
        return next(task for task in self.tasks.running() if task.command == command)

    def end(self, command, output=""):
        self.tasks.note_end(self.running(command), "ended with exit code 1", output)

    async def execute(self, request, on_event, authorize):
        result = await super().execute(request, on_event, authorize)
        _, _, command = request.message.strip().partition("start ")
        if command := command or self.again:

            async def stop():
                self.stopped.append(command)

            task_id = str(len(self.requests))
            task = BackgroundTask(session_id=result.session_id, id=task_id, command=command)
            self.tasks.add(task, stop)
        if self.fails:
            return BackendEventResult("No.", result.session_id, True, ErrorKind.MAX_TURNS)
        return result
