"""A bot under measurement. Times are taken in its stand-in Slack, as things happen there."""

import asyncio
import itertools
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil

from tests.e2e.harness import Site
from tests.standins.slack import FakeSlack

PATIENCE = 180
_numbers = itertools.count(1)


class TimedSlack(FakeSlack):
    def __init__(self):
        super().__init__()
        self.retry_delays = ()
        self.opened_at = 0.0
        self.app_mentions = False  # for a bot that hears mentions only as `app_mention`

    def emit(self, event, message_id=""):
        if self.app_mentions and f"<@{self.bot}>" in event.get("text", ""):
            event = {**event, "type": "app_mention"}
        super().emit(event, message_id)

    async def _socket(self, request):
        self.opened_at = time.monotonic()
        return await super()._socket(request)


@dataclass(frozen=True)
class Question:
    number: int
    id: str
    thread: str
    asked_at: float
    answered: asyncio.Future  # its result is the time


class Bot(Site):
    """An answer counts only with the right text in the right thread, and may come only once."""

    def __init__(self, root, chat, model):
        super().__init__(root, chat, model)
        self.subcommand = "serve"
        self.launched_at = 0.0
        self.doubled = []
        self._expected = {}
        if chat:
            chat.on_post = self._posted

    async def _posted(self, post):
        now = time.monotonic()
        self.chat.calls.clear()
        answered = self._expected.get((post.thread, post.text.partition("\n")[0].rstrip(". ")))
        if not answered or "Stop" in post.buttons:  # a notice or a status message
            return
        if answered.done():
            self.doubled.append(post)
        else:
            answered.set_result(now)

    async def connect(self, **env):
        """Start it. The seconds until it opened its socket."""
        await self.chat.drop()
        self.launched_at = time.monotonic()
        await self.launch(self.subcommand, **env)
        await self.until(lambda: self.chat.connected)
        return self.chat.opened_at - self.launched_at

    async def question(self, thread="", channel=None):
        """A mention that opens a thread, or a follow-up in one."""
        number, asked_at = next(_numbers), time.monotonic()
        text = f"PING-{number}"
        seen = await self.chat.say(text, thread=thread, channel=channel, mention=not thread)
        answer = text if self.env["AGENT_BACKEND"] == "echo" else f"ECHO-{number}"
        thread = thread or seen.id
        answered = self._expected[thread, answer] = asyncio.get_running_loop().create_future()
        return Question(number, seen.id, thread, self.chat.sent.get(seen.id, asked_at), answered)

    async def answers(self, questions):
        """The time of the last one."""
        waiting = [question.answered for question in questions]
        for _ in range(PATIENCE):
            if not (await asyncio.wait(waiting, timeout=1))[1]:
                return max(answered.result() for answered in waiting)
            if self.process.returncode is not None:
                break
        posts = "\n".join(map(repr, self.chat.posts()[-5:]))
        raise RuntimeError(f"{self.root.name} did not answer.\n{posts}\n{self.output[-4000:]}")

    async def turn(self, thread="", channel=None):
        """The seconds from a question to its answer."""
        question = await self.question(thread, channel)
        return await self.answers([question]) - question.asked_at

    async def open_thread(self):
        question = await self.question()
        await self.answers([question])
        return question.thread

    async def until_spare_is_ready(self):
        await self.until(lambda: len(self.events("spare ready")) > len(self.events("spare used")))

    async def burst(self, count):
        """That many new threads at once: the seconds to the last answer, and the questions."""
        questions = [await self.question() for _ in range(count)]
        return await self.answers(questions) - questions[0].asked_at, questions

    def memory(self):
        """Resident bytes, with those of its children."""
        total = psutil.Process(self.process.pid).memory_info().rss
        for child in self.children():
            with suppress(psutil.Error):
                total += child.memory_info().rss
        return total

    def preload(self, source):
        """Run this Python in the process, before its own code."""
        folder = self.root / "preload"
        folder.mkdir()
        (folder / "sitecustomize.py").write_text(source)
        self.env["PYTHONPATH"] = str(folder)
