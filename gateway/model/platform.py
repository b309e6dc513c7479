"""The seam between the hub and a chat platform: what each may ask of the other."""

from __future__ import annotations

from collections.abc import AsyncIterator
from pathlib import Path
from typing import Protocol

from gateway.model.chat import FileRef, Message, Named, Person, Place, PlaceView, Post, Press, Reply
from gateway.model.checks import Check, TrialReport
from gateway.model.excerpt import Excerpt
from gateway.model.runner import File


class Listener(Protocol):
    """What a platform calls when something happens in chat.

    It starts these calls in the order of its events, and acknowledges an event once the call has
    returned.
    """

    def connected(self) -> None:
        """A connection has opened, and events may have been missed. Call it before any other."""

    async def message(self, message: Message) -> None:
        """Any new message, addressed to the bot or not."""

    async def edited(self, message: Message) -> None: ...

    async def deleted(self, place: Place, message_id: str) -> None: ...

    async def may_use(self, user: str, place: Place) -> bool:
        """Whether this person may use the bot. May raise `ChatError`.

        A platform asks before it repeats a person's words in the bot's name.
        """

    async def pressed(self, press: Press) -> str:
        """Return a note that only the presser should see, or an empty string."""

    async def overview(self, user: str, dm: Place) -> Reply:
        """What waits on whom, for a page that only this person sees. It has text alone."""


class ChatPlatform(Protocol):
    """Methods raise only `ChatError` or `Fatal`, and never repeat a post themselves."""

    name: str
    threads_in_dms: bool
    keeps_history: bool  # people can write while we are away, so the hub catches up
    shows_status: bool  # a slow turn gets a status message
    limits_length: bool  # a very long answer is better sent as a file
    trusts_everyone: bool  # whoever can write here has every right, as at the operator's terminal
    edits_per_minute: float  # for all status messages together
    history_per_minute: float  # for catching up in the background
    working_sign_seconds: float  # how long `show_working` lasts; 0 if there is no such sign

    @property
    def ready(self) -> bool:
        """Connected, and the socket has lately shown signs of life."""

    async def login(self) -> None:
        """Check the tokens. After this every method works, connected or not."""

    async def checks(self) -> list[Check]:
        """Scopes, intents and the like. Opens no socket."""

    async def try_channel(self, channel: str) -> TrialReport:
        """Post there in every way, and remove it again, within a minute. Opens no socket."""

    async def listen(self, listener: Listener) -> None:
        """Stay connected until cancelled, or raise `Fatal`."""

    async def close(self) -> None: ...

    async def person(self, user: str, place: Place) -> Person:
        """Cached for a minute at most, since rights depend on it."""

    async def who_is(self, entry: str, place: Place) -> Named | None:
        """None if the entry names nobody on this platform. Cached like `person`."""

    async def view_of(self, place: Place, user: str) -> PlaceView:
        """If the platform does not say, the place counts as closed. Cached like `person`."""

    async def has_guests(self, place: Place) -> bool:
        """Whether guests or another organisation may read its channel. It can be slow."""

    def could_have_channel(self, channel_id: str) -> bool:
        """Whether the id has the form of this platform's ids. It makes no request."""

    async def dm_with(self, user: str) -> Place:
        """Where to post so that only this person sees it."""

    async def check_posting(self, place: Place) -> None:
        """Raise `NotAllowedHere` if that is known without trying. It usually makes no request."""

    async def readable(self, text: str, place: Place) -> str:
        """A message's text as people see it: names for mentions, entities decoded."""

    async def download(self, message: Message, file: FileRef, path: Path) -> File:
        """Stream the file to a new path in the spool. A failure leaves nothing there.

        Raise `Refused` above MAX_FILE_BYTES, when the disk has no room, or when what arrives is
        not the file.
        """

    async def channels(self) -> list[Place]:
        """The channels and DMs that the platform can list for the bot."""

    async def active_threads(self, channel: Place, after: int) -> list[Place]:
        """The channel's threads that have a message later than `after`."""

    def history(self, place: Place, after: int) -> AsyncIterator[Message]:
        """Every message later than `after`, oldest first. A channel's omits thread replies."""

    async def above(self, message: Message, after: int, limit: int) -> list[Message]:
        """The messages before this one in its place that are later than `after`, oldest first.

        Only the last `limit` of them, but always with the first message of a thread.
        """

    async def thread_at(self, reference: str, here: Place) -> Place | None:
        """The thread that a link means, or the id of a message in the channel of `here`.

        None if it is neither. The thread is in the channel that the result names, or nowhere.
        """

    async def excerpt(self, place: Place, after: int, before: int, limit: int) -> Excerpt:
        """The last `limit` messages between these times, and a thread's first if it is between.

        It takes a few requests at most. A channel's omits thread replies.
        """

    def split(self, reply: Reply) -> list[Post]:
        """Mentions and `reply_to` go on the first post, footer and buttons on the last text."""

    async def send(self, place: Place, post: Post, key: str) -> str:
        """Post, opening the thread if need be, and return the message's id.

        `key` is at most 25 characters of [a-z0-9-]. It goes with the post, so that `find` can
        recognise it.
        """

    async def find(self, place: Place, post: Post, key: str, after: int) -> str | None:
        """The id of a post that may have been sent under this key, later than `after`."""

    async def edit(self, place: Place, message_id: str, post: Post) -> None: ...

    async def delete(self, place: Place, message_id: str) -> None: ...

    async def react(self, message: Message) -> None:
        """Show that the message was seen."""

    async def show_working(self, place: Place, is_working: bool) -> None:
        """Show or clear the platform's own sign that the bot is at work, where it has one."""

    async def link_to(self, place: Place, message_id: str) -> str:
        """The web address of a thread, or outside one of this message. Empty if there is none."""
