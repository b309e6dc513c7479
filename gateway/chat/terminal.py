"""The terminal as a chat platform: one person, one DM, and no history."""

from __future__ import annotations

import asyncio
import getpass
import os
import time
from collections.abc import AsyncIterator, Callable

from gateway.model.chat import Check, FileRef, Listener, Message, Person, Place, Post, Press, Reply
from gateway.model.runner import File, Outcome, Progress


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "user"


class TerminalPlatform:
    """Also the hub's `Console`. Whoever draws the screen reads `posts`."""

    name = "terminal"
    threads_in_dms = True
    edits_per_minute = history_per_minute = 6000.0
    ready = True

    def __init__(self, conversation: str, owner: str) -> None:
        self.owner = owner
        self.place = Place(self.name, conversation)
        self.posts: asyncio.Queue[Post] = asyncio.Queue()
        self.on_progress: Callable[[Progress], None] = lambda progress: None
        self.result = ""  # these two: of the last request
        self.outcome: Outcome | None = None
        self._request = ""
        self._listener: asyncio.Future[Listener] = asyncio.Future()

    async def say(self, text: str, *, is_request: bool = True) -> str:
        at, message_id = time.time_ns() // 1000, os.urandom(8).hex()
        if is_request:
            self._request = message_id
        message = Message(
            place=self.place,
            id=message_id,
            at=at,
            author=_user(),
            text=text,
            direct=True,
            addressed=True,
        )
        await (await self._listener).message(message)
        return message_id

    async def press(self, action: str) -> str:
        return await (await self._listener).pressed(Press(self.place, _user(), action))

    def progress(self, place: Place, progress: Progress) -> None:
        self.place = place  # so that the person follows `!task` into its thread
        self.on_progress(progress)

    def ended(self, message_id: str, result: str, outcome: Outcome | None) -> None:
        if message_id == self._request:
            self.result, self.outcome = result, outcome

    async def listen(self, listener: Listener) -> None:
        listener.connected()
        self._listener.set_result(listener)

    def split(self, reply: Reply) -> list[Post]:
        last = Post(reply.text, reply.footer, reply_to=reply.reply_to, buttons=reply.buttons)
        return [*(Post("", file=file) for file in reply.files), last]

    async def send(self, place: Place, post: Post, key: str) -> str:
        self.posts.put_nowait(post)
        return key

    async def edit(self, place: Place, message_id: str, post: Post) -> None:
        self.posts.put_nowait(Post("", post.footer))

    async def person(self, user: str, place: Place) -> Person:
        return Person(user, user)

    async def readable(self, text: str, place: Place) -> str:
        return text

    # The rest has no meaning in a terminal.

    async def login(self) -> None: ...

    async def close(self) -> None: ...

    async def react(self, message: Message) -> None: ...

    async def delete(self, place: Place, message_id: str) -> None: ...

    async def find(self, place: Place, post: Post, key: str, after: int) -> None: ...

    async def checks(self) -> list[Check]:
        return []

    async def channels(self) -> list[Place]:
        return []

    async def active_threads(self, channel: Place, after: int) -> list[Place]:
        return []

    async def above(self, message: Message, after: int, limit: int) -> list[Message]:
        return []

    async def history(self, place: Place, after: int) -> AsyncIterator[Message]:
        for message in list[Message]():
            yield message

    async def download(self, message: Message, file: FileRef) -> File:
        raise AssertionError("a terminal's messages have no files")
