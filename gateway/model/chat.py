"""What chat is made of, on any platform: places, people, messages and our own posts."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal

from gateway.model.runner import File

MAX_FILE_MIB = 25
MAX_FILE_BYTES = MAX_FILE_MIB * 2**20
MAX_FOOTER = 200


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
    # They are only in Discord servers that `*` does not cover. A role of theirs counts if the
    # settings name it.
    of_other_server: bool = False
    timezone: str = ""  # such as Europe/Berlin, if the platform says; it has not been checked
    has_left: bool = False  # deactivated, or gone from the server; `outsider` is then set too

    @classmethod
    def unknown(cls, user: str) -> Person:
        """Someone whose profile could not be read. To be safe, they count as an outsider."""
        return cls(user, user, outsider=True)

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
    """What a platform says about a place, and about one person's access to it."""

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
        """Whether it mentions the bot or replies to it. Being in the bot's thread is not enough."""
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
    is_shortcut: bool = False  # a command does the same, so the button may be left out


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
        """The post with no buttons, and a footer that says what to do instead."""
        if all(button.is_shortcut for button in self.buttons):
            return replace(self, buttons=())
        if self.takes_words:  # a question's choices may be written nowhere else
            labels = ", ".join(button.label for button in self.buttons)
            advice = f"Reply in your own words, or send !stop. They were: {labels}"
        else:
            advice = f"If a turn waits for them, send !stop and ask again. {self.footer}"
        footer = f"The buttons could not be shown. {advice}".rstrip()
        return replace(self, buttons=(), footer=footer[:MAX_FOOTER])
