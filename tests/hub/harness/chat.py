"""A chat service in memory: what people do in it, and what they see."""

import itertools
from dataclasses import dataclass, field, replace

from tests.hub.harness.faults import Faults
from tests.hub.harness.seams import File, FileRef, Message, Person, Place, Post, Press

ALICE, BOB, CAROL, GUEST = "UALICE", "UBOB1", "UCAROL", "UGUEST"
BOT, OTHER_BOT = "UBOT1", "UMONITOR"
GROUP = "SDEVELOPERS"  # bob and the guest are in it

GENERAL = Place("chat", "CGENERAL")
RANDOM = Place("chat", "CRANDOM")
DM = Place("chat", "DALICE")


def thread_of(message):
    return replace(message.place, thread=message.place.thread or message.id)


@dataclass
class Posted:
    """One of the bot's messages, with every version that it has had."""

    id: str
    place: Place
    key: str
    versions: list[Post] = field(default_factory=list)

    @property
    def text(self):
        return self.versions[-1].text

    @property
    def footer(self):
        return self.versions[-1].footer

    @property
    def buttons(self):
        return [button.label for button in self.versions[-1].buttons]

    @property
    def file(self):
        return self.versions[0].file

    @property
    def notify(self):
        return self.versions[0].notify

    @property
    def also_notify(self):
        return self.versions[0].also_notify

    @property
    def reply_to(self):
        return self.versions[0].reply_to

    @property
    def title(self):
        return self.versions[0].title

    @property
    def is_status(self):
        return "Stop" in self.buttons


class Chat:
    """It outlives the hub. Each thing that a person does returns once the hub has settled."""

    def __init__(self, clock, name="chat", first_id=1):
        self.name = name
        self.clock = clock
        self.faults = Faults(clock)
        self.people = {
            ALICE: Person(ALICE, "alice"),
            BOB: Person(BOB, "bob", frozenset({GROUP})),
            CAROL: Person(CAROL, "carol"),
            GUEST: Person(GUEST, "guest", frozenset({GROUP}), outsider=True),
        }
        self.broken_profiles = set()  # people whom the service fails to describe
        self.channels = [Place(name, place.channel) for place in (GENERAL, RANDOM, DM)]
        self.unlisted = set()  # channels that the service does not list for the bot
        self.private_channels = {}  # the members of each
        self.private_threads = {}  # the members of each
        self.channels_with_guests = set()
        self.spaces = {}  # the server of each channel, if there are several
        self.closed_places = {}  # those that take no post, each with its `Detour`
        self.tells_of_closed_places = False  # before a post is tried
        self.working_sign_seconds = 0
        self.working_signs = []  # each (place, is_working) that the bot has shown
        self.threads_in_dms = True
        self.edits_per_minute = 60
        self.history_per_minute = 600
        self.messages = {}  # by id, oldest first; the bot's too
        self.posted = {}  # by id
        self.files = {}  # by id
        self.reactions = []  # the messages that the bot has reacted to
        self.acknowledged = []  # the messages whose event the hub has acknowledged
        self.connection = None  # the bot's, while it listens
        self.online = True
        self._ids = itertools.count(first_id)

    def dm_of(self, user):
        return Place(self.name, "D" + user[1:])

    # What people see.

    def posts(self, place=None):
        """The bot's messages that are there now, oldest first, less status messages."""
        return [p for p in self.posted.values() if not p.is_status and place in (None, p.place)]

    def texts(self, place=None):
        return [post.text for post in self.posts(place)]

    @property
    def last(self):
        return self.posts()[-1]

    def statuses(self):
        return [post for post in self.posted.values() if post.is_status]

    # What people do.

    def write(self, text, *, by=ALICE, place=None, mention=True, files=(), pasted=None, **fields):
        """Put a message into history, with no event. `fields` are those of `Message`."""
        place = place or self.channels[0]
        attached = [self._attach(file) for file in files]
        if pasted:
            attached.append(self._attach(File("message.txt", pasted.encode()), is_paste=True))
        message = Message(
            place=place,
            id=f"m{next(self._ids)}",
            at=self.clock.now(),
            author=by,
            text=text,
            files=tuple(attached),
            direct=place.channel == DM.channel,
            addressed=mention,
            bot_name={BOT: "threadhand", OTHER_BOT: "monitor"}.get(by, ""),
            own=by == BOT,
        )
        message = self.messages[message.id] = replace(message, **fields)
        return message

    def _attach(self, file, is_paste=False):
        file_id = f"f{next(self._ids)}"
        self.files[file_id] = file
        return FileRef(id=file_id, name=file.name, size=len(file.data), is_paste=is_paste)

    async def say(self, text, **details):
        """By default alice mentions the bot in the first channel."""
        message = self.write(text, **details)
        await self.deliver(message)
        return message

    async def ask(self, text, **details):
        """Say something, and return the text of the one post that follows."""
        before = len(self.posts())
        await self.say(text, **details)
        (reply,) = self.texts()[before:]
        return reply

    async def deliver(self, *messages):
        """Send the events of these messages in one burst, whether or not they were sent before."""
        for message in messages:
            self.announce(message)
        await self.clock.settle()

    def announce(self, message):
        async def tell(listener):
            await listener.message(message)
            self.acknowledged.append(message)

        self._emit(tell)

    async def edit(self, message, text, **fields):
        edited = self.messages[message.id] = replace(message, text=text, **fields)
        self._emit(lambda listener: listener.edited(edited))
        await self.clock.settle()

    async def delete(self, message):
        del self.messages[message.id]
        self.posted.pop(message.id, None)
        self._emit(lambda listener: listener.deleted(message.place, message.id))
        await self.clock.settle()

    async def press(self, post, label, *, by=ALICE, place=None):
        """Return the note that the presser sees. A slow screen may show a button that has gone."""
        actions = {b.label: b.action for version in post.versions for b in version.buttons}
        press = Press(place or post.place, by, actions[label])
        pressing = self._emit(lambda listener: listener.pressed(press))
        await self.clock.settle()
        for _ in range(3):  # the seconds that a real service waits for an answer
            if not pressing.done():
                await self.clock.advance(1)
        return pressing.result()

    # The connection.

    def _emit(self, event):
        return self.connection.emit(event) if self.connection and self.online else None

    def disconnect(self):
        """What happens until `reconnect` is only in history."""
        self.online = False

    async def reconnect(self):
        self.online = True
        self.connection.listener.connected()
        await self.clock.settle()
