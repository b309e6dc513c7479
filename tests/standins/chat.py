"""What the Slack and Discord stand-ins share, so that one test can drive either."""

import asyncio
from dataclasses import dataclass, field


@dataclass
class Seen:
    """A message as a person sees it."""

    id: str
    channel: str
    thread: str = ""
    text: str = ""  # body and footer, in the platform's markup
    buttons: list = field(default_factory=list)  # labels
    files: dict = field(default_factory=dict)  # name -> bytes
    reactions: list = field(default_factory=list)
    pinged: list = field(default_factory=list)  # user ids, and any group that would be notified
    edits: int = 0


async def until(condition, timeout=30.0):
    """Wait for a truthy value, and return it."""
    async with asyncio.timeout(timeout):
        while not (value := condition()):
            await asyncio.sleep(0.01)
    return value


class FakeChat:
    """Use as `async with FakeSlack() as chat`. State outlives the bot's process.

    Ids: `alice` and `bob` (members; only bob is in `group`), `guest`, `other_bot`, `bot`,
    `channel`, `other_channel`, and `dm` (alice's).

    `env`          the settings that point a daemon here
    `connected`    a bot's socket is open and not deaf
    `faults`       consumed one per post: None, "rate_limit", "server_error",
                   "commit_then_5xx" or "commit_then_drop"
    `retry_after`  the seconds that a "rate_limit" fault asks for
    `on_post`      an async hook, given the `Seen`, after a post is stored and before the response
    `limits`       set it to enforce the documented rate limits; `throttled` counts the 429s
    `notes`        (user id, text) shown to one person only
    `calls`        every API request
    """

    async def say(
        self, text, *, user=None, channel=None, thread="", mention=True, files=(), age=0.0
    ):
        """Post, by default as alice in `channel`. `files` is (name, bytes, media type) each.

        `age` backdates it by that many seconds. Returns the `Seen`.
        """
        raise NotImplementedError

    async def alert(self, text):
        """`other_bot` posts with no text of its own, only blocks or an embed."""
        raise NotImplementedError

    async def edit(self, seen, text):
        raise NotImplementedError

    async def delete(self, seen):
        raise NotImplementedError

    async def click(self, seen, label, *, user=None):
        """Press a button as it was when `seen` was taken, even if it has gone since."""
        raise NotImplementedError

    def posts(self):
        """The bot's messages that are there now, oldest first, each a fresh `Seen`."""
        raise NotImplementedError

    def look(self, seen):
        """The same message as it is now."""
        raise NotImplementedError

    def link_to_thread(self, root):
        """What a person would copy, for a thread in `channel`."""
        raise NotImplementedError

    def link_in_dm(self, message):
        raise NotImplementedError

    async def drop(self):
        """Close the sockets. What happens until the next connect is only in history."""
        raise NotImplementedError

    def go_deaf(self):
        """The open sockets stay open, but send nothing and answer no ping."""
        raise NotImplementedError

    async def revoke(self):
        raise NotImplementedError

    def remove_channel(self, channel):
        raise NotImplementedError
