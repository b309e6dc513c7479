"""The terminal as a chat platform: one person, one DM, and no history."""

from __future__ import annotations

import asyncio
import getpass
import secrets
import shutil
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from gateway.chat.transfers import open_for_upload
from gateway.clock import REAL_CLOCK
from gateway.model.chat import FileRef, Message, Named, Person, Place, PlaceView, Post, Press, Reply
from gateway.model.chat_errors import Refused
from gateway.model.checks import Check, TrialReport
from gateway.model.excerpt import Excerpt
from gateway.model.observer import TurnObserver
from gateway.model.platform import Listener
from gateway.model.runner import File, Outcome, Progress
from gateway.model.turn import Turn, TurnResult


class TerminalPlatform(TurnObserver):
    """Whoever draws the screen reads `posts`, and passes on what the person types."""

    name = "terminal"
    threads_in_dms = True
    keeps_history = False
    shows_status = False
    limits_length = False
    trusts_everyone = True
    edits_per_minute = 6000.0
    history_per_minute = 6000.0
    working_sign_seconds = 0.0
    ready = True

    def __init__(self, conversation: str) -> None:
        self.place = Place(self.name, conversation)
        self.posts: asyncio.Queue[Post] = asyncio.Queue()
        self.progress = Progress()  # of the turn that ran last
        self._listener: asyncio.Future[Listener] = asyncio.Future()

        # The last request, and how it ended.
        self._request_id = ""
        self.result: TurnResult | None = None
        self.outcome: Outcome | None = None

    async def say(self, text: str, *, is_request: bool = True) -> str:
        """Returns the message's id. A `!stop`, or an answer to a card, is not a request."""
        message = Message(
            place=self.place,
            id=secrets.token_hex(8),
            at=REAL_CLOCK.now(),
            author=_user(),
            text=text,
            direct=True,
            addressed=True,
        )
        if is_request:
            self._request_id = message.id
        listener = await self._listener
        await listener.message(message)
        return message.id

    async def press(self, action: str) -> str:
        listener = await self._listener
        return await listener.pressed(Press(self.place, _user(), action))

    def progressed(self, turn: Turn, progress: Progress) -> None:
        self.place = turn.place  # so that the person follows `!task` into its thread
        self.progress = progress

    def ended(self, turn: Turn, result: TurnResult, outcome: Outcome | None) -> None:
        if turn.reply_to == self._request_id:
            self.result = result
            self.outcome = outcome

    async def listen(self, listener: Listener) -> None:
        listener.connected()
        self._listener.set_result(listener)

    def split(self, reply: Reply) -> list[Post]:
        files = [Post("", file=file) for file in reply.files]
        text = Post(
            reply.text,
            reply.footer,
            reply_to=reply.reply_to,
            # Here a button is pressed by typing, so the command is no more work.
            buttons=tuple(button for button in reply.buttons if not button.is_shortcut),
            takes_words=reply.takes_words,
        )
        return [*files, text]

    async def send(self, place: Place, post: Post, key: str) -> str:
        if post.file:
            post = Post(f"Attached: `{await asyncio.to_thread(_save_copy, post.file)}`")
        self.posts.put_nowait(post)
        return key

    async def edit(self, place: Place, message_id: str, post: Post) -> None:
        """Only a card is ever edited, and what is new is its footer."""
        self.posts.put_nowait(Post("", post.footer))

    async def person(self, user: str, place: Place) -> Person:
        return Person(user, user)

    async def who_is(self, entry: str, place: Place) -> Named:
        return Named(entry, (entry,))

    async def view_of(self, place: Place, user: str) -> PlaceView:
        return PlaceView(name="a terminal", is_open_to_them=True, is_public=False)

    async def has_guests(self, place: Place) -> bool:
        return False

    def could_have_channel(self, channel_id: str) -> bool:
        return False

    async def dm_with(self, user: str) -> Place:
        return self.place

    async def readable(self, text: str, place: Place) -> str:
        return text

    # The rest has no meaning in a terminal.

    async def login(self) -> None: ...

    async def close(self) -> None: ...

    async def react(self, message: Message) -> None: ...

    async def show_working(self, place: Place, is_working: bool) -> None: ...

    async def check_posting(self, place: Place) -> None: ...

    async def delete(self, place: Place, message_id: str) -> None: ...

    async def find(self, place: Place, post: Post, key: str, after: int) -> None: ...

    async def thread_at(self, reference: str, here: Place) -> None: ...

    async def excerpt(self, place: Place, after: int, before: int, limit: int) -> Excerpt:
        return Excerpt()

    async def link_to(self, place: Place, message_id: str) -> str:
        return ""

    async def checks(self) -> list[Check]:
        return []

    async def try_channel(self, channel: str) -> TrialReport:
        return TrialReport([])

    async def channels(self) -> list[Place]:
        return []

    async def active_threads(self, channel: Place, after: int) -> list[Place]:
        return []

    async def above(self, message: Message, after: int, limit: int) -> list[Message]:
        return []

    async def history(self, place: Place, after: int) -> AsyncIterator[Message]:
        no_messages: list[Message] = []
        for message in no_messages:
            yield message

    async def download(self, message: Message, file: FileRef, path: Path) -> File:
        raise AssertionError("a terminal's messages have no files")


def _save_copy(file: File) -> Path:
    """For the person to keep, since the hub deletes its own once it is sent."""
    with open_for_upload(file) as content:
        try:
            path = Path(tempfile.mkdtemp(prefix="threadhand-"), Path(file.name).name)
            with path.open("xb") as target:
                shutil.copyfileobj(content, target)
        except OSError as error:
            raise Refused(f"it could not be saved in TMPDIR ({error.strerror}).") from error
    return path


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "user"
