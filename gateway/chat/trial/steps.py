"""What is tried on every platform, and in which order."""

from __future__ import annotations

import asyncio
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gateway.chat.trial.posts import TrialPost, TrialPosts, poll, within_limits
from gateway.model.chat import Button, Message, Place, Reply
from gateway.model.chat_errors import ChatError, Refused
from gateway.model.checks import Check, TrialReport
from gateway.model.platform import ChatPlatform
from gateway.model.runner import File

REPORT_IT = "Please send this report to threadhand's maintainers."
CHECK_NETWORK = "Check the network, and run this again."
CODE = 'if a < b && name != "&amp;":'
BUTTONS = (Button("Allow", "trial:allow", "primary"), Button("Deny", "trial:deny", "danger"))

_OPENING = "`threadhand doctor` is trying this channel. These messages will go away."
_EDITED = "This one was edited."
_TABLE_AND_CODE = (
    f"| File | Lines |\n|---|--:|\n| `src/app.py` | 12 |\n\n```python\n{CODE}\n    pass\n```"
)
_FILE = File("threadhand-試験.txt", "A trial: ä, 日本語\n".encode(), "text/plain")
_DEFAULT_FIX = "See that the bot is in this channel, and has the permissions that `doctor` lists."


@dataclass(frozen=True)
class Finding:
    detail: str
    state: Literal["ok", "warn", "fail"] = "ok"
    fix: str = ""


Step = Callable[[], Awaitable[Finding]]


class ChannelTrial(ABC):
    """A step that fails does not keep the others from running, unless nothing can be posted."""

    # These add up to less than a minute.
    preparing_seconds = 5.0  # for the login, and again for looking the channel up
    steps_seconds = 35.0
    tidying_seconds = 14.0

    patience_seconds = 8.0  # for history to show a change
    left_to_people: tuple[str, ...] = ()

    _first: TrialPost  # known from the first step on

    def __init__(self, platform: ChatPlatform, channel: Place) -> None:
        self._platform = platform
        self._channel = channel
        self._posts = TrialPosts(platform)
        self._place = channel  # where the later posts go: the thread, once that has taken one
        self._thread: Place | None = None  # it may be there even if it has taken none

    async def run(self) -> TrialReport:
        """Tidies up even when it is cancelled, as by Ctrl-C."""
        now = asyncio.get_running_loop().time
        deadline = now() + self.steps_seconds
        checks = []
        try:
            checks.append(await _attempt("Post", self._post, deadline))
            could_post = checks[0].state == "ok"
            if could_post:
                for name, step in self._steps().items():
                    checks.append(await _attempt(name, step, deadline))
        finally:
            if self._posts.in_chat:
                tidying = _attempt("Delete", self._tidy_up, now() + self.tidying_seconds)
                checks.append(await _to_its_end(asyncio.create_task(tidying)))
        return TrialReport(checks, self.left_to_people if could_post else ())

    def _steps(self) -> dict[str, Step]:
        return {
            "Read back our mark": self._read_back_mark,
            "Edit": self._edit,
            "Reaction": self._react,
            "Thread": self._open_thread,
            "Table and code": self._table_and_code,
            "Buttons": self._buttons,
            "Upload": self._upload,
            "History": self._history,
            **self._assumptions(),
        }

    @abstractmethod
    async def _read_back_mark(self) -> Finding:
        """Whether history shows the first post with its key, and how soon."""

    @abstractmethod
    async def _has_threads(self) -> bool: ...

    @abstractmethod
    async def _judge_layout(self, sent: TrialPost) -> Finding:
        """Whether the platform has taken this post's layout, and has kept `CODE` as written."""

    @abstractmethod
    async def _button_labels(self, sent: TrialPost) -> list[str]: ...

    @abstractmethod
    def _assumptions(self) -> dict[str, Step]:
        """The steps for what the platform's own documentation leaves open."""

    @abstractmethod
    async def _remove(self, sent: TrialPost) -> None: ...

    @abstractmethod
    async def _close_thread(self, thread: Place) -> str:
        """Deal with what is left of the thread once it is empty, and say what was done."""

    async def _post(self) -> Finding:
        self._first = await self._posts.send(self._channel, Reply(_OPENING, "Small print"))
        return Finding("posted")

    async def _edit(self) -> Finding:
        first = self._first
        (post,) = self._platform.split(Reply(f"{_OPENING} {_EDITED}"))
        await within_limits(lambda: self._platform.edit(first.place, first.id, post))
        if await self._wait_for(first.place, lambda message: _EDITED in message.text):
            return Finding("history shows the new text")
        return Finding("history does not show the new text", "fail", _DEFAULT_FIX)

    async def _react(self) -> Finding:
        message = Message(place=self._channel, id=self._first.id, at=0, author="", text="")
        try:
            await within_limits(lambda: self._platform.react(message))
        except Refused as refusal:
            return Finding(str(refusal), "warn", "Without it, no message is marked as seen.")
        return Finding("added")

    async def _open_thread(self) -> Finding:
        if not await self._has_threads():
            return Finding("none can be opened here, so none is needed")
        thread = Place(self._channel.platform, self._channel.channel, self._first.id)
        self._thread = thread
        sent = await self._posts.send(thread, Reply("A reply.", title="threadhand doctor"))
        self._place = thread
        if await self._wait_for(thread, lambda message: message.id == sent.id):
            return Finding("opened, and its history shows the reply")
        return Finding("its history does not show the reply", "fail", _DEFAULT_FIX)

    async def _table_and_code(self) -> Finding:
        return await self._judge_layout(await self._posts.send(self._place, Reply(_TABLE_AND_CODE)))

    async def _buttons(self) -> Finding:
        reply = Reply("These buttons do nothing.", buttons=BUTTONS)
        labels = await self._button_labels(await self._posts.send(self._place, reply))
        if labels == [button.label for button in BUTTONS]:
            return Finding("the message has them")
        return Finding(f"the message has {len(labels)} of {len(BUTTONS)}", "fail", REPORT_IT)

    async def _upload(self) -> Finding:
        try:
            sent = await self._posts.send(self._place, Reply("", files=(_FILE,)))
        except Refused as refusal:
            return Finding(str(refusal), "warn", "Without it, no diff or log can be attached.")
        message = await self._wait_for(sent.place, lambda message: bool(message.files))
        if not message:
            return Finding(f"not in history after {sent.age:.1f} s", "fail", _DEFAULT_FIX)
        shared_after = sent.age
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "copy")
            try:
                await within_limits(
                    lambda: self._platform.download(message, message.files[0], path)
                )
            except Refused as refusal:
                return Finding(str(refusal), "warn", "Without it, agents get no attachments.")
            if await asyncio.to_thread(path.read_bytes) != _FILE.data:
                return Finding("the download differs from the upload", "fail", REPORT_IT)
        if (name := message.files[0].name) != _FILE.name:
            return Finding(f"{_FILE.name} came back as {name}", "warn", REPORT_IT)
        return Finding(f"shared within {shared_after:.1f} s, and downloaded again")

    async def _history(self) -> Finding:
        """The reads that catching up and a thread's context depend on."""
        own = {sent.id for sent in self._posts.in_chat}
        messages = [each for each in await self._posts.history(self._place) if each.id in own]
        if not messages:
            return Finding("it shows none of these posts", "fail", _DEFAULT_FIX)
        if not all(message.own for message in messages):
            return Finding("the bot does not recognise its own posts", "fail", REPORT_IT)
        above = await within_limits(lambda: self._platform.above(messages[-1], 0, 50))
        if self._first.id not in [message.id for message in above]:
            return Finding("the first post is missing above the last", "fail", REPORT_IT)
        return Finding("shows these posts, and what stands above the last")

    async def _tidy_up(self) -> Finding:
        error = await self._posts.remove_all(self._remove)
        of_thread = await self._close_thread(self._thread) if self._thread else ""
        if error:
            detail = f"could not remove {len(self._posts.in_chat)} of its posts: {error}"
            return Finding(detail, "fail", "Delete them by hand.")
        return Finding(f"all that was posted is removed{of_thread}")

    async def _wait_for(self, place: Place, matches: Callable[[Message], bool]) -> Message | None:
        """The latest of the bot's messages there that matches."""

        async def look() -> Message | None:
            messages = reversed(await self._posts.history(place))
            return next((each for each in messages if each.own and matches(each)), None)

        return await poll(look, self.patience_seconds)


async def _to_its_end(task: asyncio.Task[Check]) -> Check:
    """A cancellation takes effect only once the task has ended. A second one ends it at once."""
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await task
        raise


async def _attempt(name: str, step: Step, deadline: float) -> Check:
    if asyncio.get_running_loop().time() >= deadline:
        return Check(name, "warn", "not tried, since the time was up", "Run this again.")
    try:
        async with asyncio.timeout_at(deadline):
            finding = await step()
    except TimeoutError:
        fix = f"{CHECK_NETWORK} Delete any post that is left."
        return Check(name, "fail", "no answer in time", fix)
    except Refused as refusal:
        return Check(name, "fail", str(refusal), _DEFAULT_FIX)
    except ChatError as error:
        return Check(name, "fail", str(error), CHECK_NETWORK)
    except Exception as error:  # the platform may answer in a shape that we have never met
        return Check(name, "fail", f"unexpected {type(error).__name__}: {error}", REPORT_IT)
    return Check(name, finding.state, finding.detail, finding.fix)
