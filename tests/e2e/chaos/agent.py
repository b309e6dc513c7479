"""What the model does with each request, on Claude Code and on the `openai` backend alike."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from tests.standins.model import Reply, follow

ANSWER = re.compile(r"answer(\d+)part(\d)")
ALLOW_RULE = "Bash(sh allowed.sh *)"

# It leaves a process behind, in a session of its own. A held call stays until it is killed, once.
# Both sleeps outlast the longest run, or an early orphan would be gone before it is counted.
_PROGRAM = """\
setsid sleep 14400 <&- >&- 2>&- &
if [ "$2" = hold ] && [ ! -e "{marks}/$1" ]; then echo $$ > "{marks}/$1"; sleep 14400; fi
sleep 0.3
echo "ran $1"
"""


class Tool(Enum):
    ALLOWED = auto()
    HELD = auto()  # allowed too, and under way until a kill
    ON_CARD = auto()


@dataclass(frozen=True)
class Task:
    number: int
    tool: Tool | None = None
    is_long: bool = False  # too long for one Discord message

    @property
    def text(self):
        return f"request{self.number}"

    @property
    def parts(self):
        return range(3 if self.is_long else 1)


class Agent:
    def __init__(self, marks):
        self.tasks = {}  # by number
        self.on_claude = set()  # the numbers that Claude Code has asked the model about
        self.ran_on_claude = set()  # and those whose tool it has run
        self._marks = marks
        marks.mkdir()

    def new_task(self, **fields):
        task = Task(len(self.tasks) + 1, **fields)
        self.tasks[task.number] = task
        return task

    def equip(self, workspace):
        for name in ("allowed.sh", "asks.sh"):
            (workspace / name).write_text(_PROGRAM.format(marks=self._marks))

    def held_process(self, task):
        """The process id of its held tool call, or 0 until that has begun."""
        mark = self._marks / str(task.number)
        return int(mark.read_text() or 0) if mark.exists() else 0

    def reply(self, request):
        """A tool that did not run spoils the answer, which then counts as lost."""
        task = self.tasks[int(re.findall(r"request(\d+)", request.prompt)[-1])]
        is_claude = request.dialect == "anthropic"
        if is_claude:
            self.on_claude.add(task.number)
        if task.tool:
            if not request.tool_results:
                return follow(request, f"RUN: {_command(task)}")
            if f"ran {task.number}" not in request.tool_results[-1]:
                return Reply(f"The tool of {task.number} failed: {request.tool_results[-1]}")
            if is_claude:
                self.ran_on_claude.add(task.number)
        filler = " word" * 250 if task.is_long else ""
        parts = [f"answer{task.number}part{part}{filler}" for part in task.parts]
        return Reply("\n\n".join(parts), delay=task.number % 4 * 0.03)


def _command(task):
    return {
        Tool.ALLOWED: f"sh allowed.sh {task.number}",
        Tool.HELD: f"sh allowed.sh {task.number} hold",
        Tool.ON_CARD: f"sh asks.sh {task.number}",
    }[task.tool]
