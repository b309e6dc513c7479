"""The seam between the hub and a chat platform."""

from __future__ import annotations

from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Literal, Protocol

from gateway.model.excerpt import Excerpt
from gateway.model.runner import File

MAX_FILE_MIB = 25
MAX_FILE_BYTES = MAX_FILE_MIB * 2**20
MAX_FOOTER = 200

_DEFAULT_WAIT_SECONDS = 1.0
_LONGEST_WAIT_SECONDS = 300.0


@dataclass(frozen=True)
class Place:
    """A channel, a DM, or a thread in one. A thread's id is that of its first message."""

    platform: str
    channel: str
    thread: str = ""

    @property
    def parent(self) -> Place:
        return Place(self.platform, self.channel)

    @property
    def key(self) -> str:
        return ":".join(part for part in (self.platform, self.channel, self.thread) if part)


@dataclass(frozen=True)
class Person:
    id: str
    name: str
    groups: frozenset[str] = frozenset()  # Slack user groups, Discord roles
    outsider: bool = False  # a guest, or not of this organisation
    # Only in Discord servers that `*` does not mean. Their roles there count, if they are named.
    of_other_server: bool = False
    timezone: str = ""  # such as Europe/Berlin, if the platform says; it has not been checked
    has_left: bool = False  # deactivated, or gone from the server; such a one is an outsider too

    @property
    def is_guest(self) -> bool:
        """Anyone but a full member of the team."""
        return self.outsider or self.of_other_server


@dataclass(frozen=True)
class Named:
    """Whom one entry of a list such as APPROVERS stands for."""

    name: str  # as people see it
    members: tuple[str, ...]  # the person's own id, or a group's members as far as they are listed
    is_group: bool = False


@dataclass(frozen=True, kw_only=True)
class PlaceView:
    """A place, as one person knows it."""

    name: str  # such as "#general" or "a DM"
    is_open_to_them: bool  # they can read it
    is_public: bool  # every full member of its workspace or server can read it
    space: str = ""  # that workspace or server, where the bot can be in several
    is_private_thread: bool = False  # not everyone who can read its channel can read it
    is_dm: bool = False  # between one person and the bot
    hides_history: bool = False  # someone may see its new messages, but not the earlier ones


@dataclass(frozen=True, kw_only=True)
class FileRef:
    id: str
    name: str
    size: int = 0
    media_type: str = ""
    url: str = ""
    is_paste: bool = False  # typed text that the platform turned into a file
    is_quoted: bool = False  # it belongs to what its message replies to or forwards
    quoted_author: str = ""  # the id of the person who wrote that, if the platform says


@dataclass(frozen=True, kw_only=True)
class Message:
    """Built from the event alone, so that it can be stored before any look-up."""

    place: Place
    id: str
    at: int  # microseconds since the epoch, on the platform's clock
    author: str
    text: str  # less the bot's mention; `ChatPlatform.readable` decodes the rest
    quoted: str = ""  # what it replies to or forwards, with authors; decoded like `text`
    quoted_authors: tuple[str, ...] = ()  # the ids of the people among them, as far as known
    files: tuple[FileRef, ...] = ()
    direct: bool = False  # in a DM
    addressed: bool = False  # mentions the bot, or replies to it
    only_by_thread: bool = False  # `addressed` only since its thread began with a post of ours
    is_private: bool = False  # a command that only its author sees, as they alone see its answer
    addresses_other: bool = False  # opens by mentioning someone else, or replies to them
    bot_name: str = ""  # set when a bot or a webhook wrote it
    sender_ids: tuple[str, ...] = ()  # of the bot, app or webhook that it came through
    own: bool = False  # this bot wrote it
    replies_to: str = ""  # a message's id, where a platform has replies besides threads

    @property
    def mentions_bot(self) -> bool:
        """Or replies to it. To be in a thread under one of its posts is not enough."""
        return self.addressed and not self.only_by_thread

    @property
    def is_to_bot(self) -> bool:
        return self.direct or self.mentions_bot

    @property
    def is_answered_privately(self) -> bool:
        """Nobody but its author reads the reply."""
        return self.direct or self.is_private

    @property
    def is_top_level(self) -> bool:
        """It is in no thread, or is the first message of one."""
        return self.place.thread in ("", self.id)


@dataclass(frozen=True)
class Button:
    label: str
    action: str  # at most 80 ASCII characters; comes back in `Press`
    style: Literal["plain", "primary", "danger"] = "plain"
    is_shortcut: bool = False  # a command does as much, so nothing is lost without the button


@dataclass(frozen=True)
class Press:
    place: Place
    user: str
    action: str


@dataclass(frozen=True)
class Reply:
    """Markdown of any length. Nothing in it may ping anyone but `notify` and `also_notify`."""

    text: str
    footer: str = ""  # plain text, cut at MAX_FOOTER
    notify: str = ""  # a user id
    reply_to: str = ""  # a message id
    buttons: tuple[Button, ...] = ()  # at most 25
    files: tuple[File, ...] = ()
    title: str = ""  # names the thread, if posting has to open it
    takes_words: bool = False  # a card that a message can answer, as well as its buttons
    also_notify: tuple[str, ...] = ()  # people and groups, as entries of APPROVERS name them
    private_to: str = ""  # the id of a message that `is_private`: only its author may see this


class Form(StrEnum):
    """How a post is sent. Each later form is for when the platform will not take the one before."""

    RICH = "rich"
    PLAIN = "plain"  # with as little layout as will show its text and its buttons
    NOTICE = "notice"  # plain, and says only that the post is missing


@dataclass(frozen=True)
class Post:
    """One message that fits the platform. `text` is in its markup; the rest is as in `Reply`."""

    text: str
    footer: str = ""
    notify: str = ""
    reply_to: str = ""
    buttons: tuple[Button, ...] = ()
    file: File | None = None
    title: str = ""
    takes_words: bool = False
    form: Form = Form.RICH
    also_notify: tuple[str, ...] = ()
    private_to: str = ""

    def without_buttons(self) -> Post:
        """The footer then begins with what to do instead, unless they were only shortcuts."""
        if all(button.is_shortcut for button in self.buttons):
            return replace(self, buttons=())
        if self.takes_words:  # a question's choices may be written nowhere else
            labels = ", ".join(button.label for button in self.buttons)
            advice = f"Reply in your own words, or send !stop. They were: {labels}"
        else:
            advice = f"If a turn waits for them, send !stop and ask again. {self.footer}"
        footer = f"The buttons could not be shown. {advice}".rstrip()
        return replace(self, buttons=(), footer=footer[:MAX_FOOTER])


class ChatError(Exception):
    """A request failed. Unless a subclass says otherwise, it may have taken effect."""

    @property
    def for_people(self) -> str:
        """The reason as chat shows it, after a colon. The log gets the error's own text."""
        return str(self)


class RetryLater(ChatError):
    """The platform did not act, and says how long to wait.

    A limit on posts is taken to hold for a channel with all of its threads, and any other for the
    whole platform, unless it is `of_place_alone`.
    """

    def __init__(self, seconds: float, *, of_place_alone: bool = False) -> None:
        super().__init__(f"rate limited for {seconds:g} s")
        self.seconds = _sensible_wait(seconds)
        self.of_place_alone = of_place_alone


def _sensible_wait(seconds: float) -> float:
    """No header may cause a busy loop, or silence for days. To ask too early costs one request."""
    if seconds > 0:  # not so for NaN
        return min(seconds, _LONGEST_WAIT_SECONDS)
    return _DEFAULT_WAIT_SECONDS


class PlatformDown(ChatError):
    """The request was not made, since the platform is not logged in. No request would work now."""


class Refused(ChatError):
    """Trying again will not help: the place is gone, or a permission is missing."""


class Detour(StrEnum):
    """Where else a post can go. None of them shows it to anyone who could not see its place."""

    THREAD = "thread"  # the channel takes only replies
    CHANNEL = "channel"  # the thread takes no posts, and has the same readers as its channel
    DM = "dm"


class NotAllowedHere(Refused):
    """The place takes no post of the bot's, in any form."""

    def __init__(self, reason: str, detour: Detour = Detour.DM) -> None:
        super().__init__(reason)
        self.detour = detour


class Fatal(Exception):
    """The bot cannot work at all, as with a revoked token. The message names the fix.

    It is not a `ChatError`, so it passes through the handlers that retry or carry on.
    """


@dataclass(frozen=True)
class Check:
    """One line of `doctor`."""

    name: str
    state: Literal["ok", "warn", "fail"]
    detail: str = ""
    fix: str = ""


@dataclass(frozen=True)
class TrialReport:
    """What `doctor --channel` has found."""

    checks: list[Check]
    left_to_people: tuple[str, ...] = ()  # what no program can check


class Listener(Protocol):
    """A platform begins these calls in the order of its events, and acknowledges on return."""

    def connected(self) -> None:
        """A connection has opened, and events may have been missed. Call it before any other."""

    async def message(self, message: Message) -> None:
        """Any new message, addressed to the bot or not."""

    async def edited(self, message: Message) -> None: ...

    async def deleted(self, place: Place, message_id: str) -> None: ...

    async def may_use(self, user: str, place: Place) -> bool:
        """For a platform that would repeat their words in the bot's name. May raise `ChatError`."""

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
        """Whatever the platform will not say counts as closed. Cached like `person`."""

    async def has_guests(self, place: Place) -> bool:
        """Whether guests or another organisation may read its channel. It can be slow."""

    def could_have_channel(self, channel_id: str) -> bool:
        """Going by the form of the id alone."""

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
