"""The work that no person starts: a watched bot's alerts, and schedules."""

import time
from contextlib import closing
from dataclasses import dataclass

from gateway.clock import REAL_CLOCK, SECOND
from gateway.model.chat import Place
from gateway.model.schedule import NewSchedule
from gateway.model.timing import Timing
from gateway.store import schedules
from gateway.store.migrate import open_and_migrate
from tests.e2e.chaos.agent import Task
from tests.e2e.chaos.team import Request
from tests.standins.chat import FakeChat

RECURRING = "every-minute"  # the start of their names

_SHARE_OF_ROUNDS_WITH_ALERT = 0.3
_SHARE_OF_DOWNTIMES_WITH_WORK = 0.3
_LATEST_DUE_SECONDS = 6  # a few lives of the hub


@dataclass(frozen=True)
class OneOff:
    task: Task
    chat: FakeChat
    id: str  # of its schedule


class Unattended:
    """All of it runs as bob, who does not queue behind all that alice has asked.

    A cron line is due once a minute at most, so most due times are those of one-off schedules.
    """

    def __init__(self, random, chats, hub, disk, agent, tally):
        self.alerts = []  # each a `Request`
        self.one_offs = []
        self.recurring = {chat: agent.new_task() for chat in chats}
        self.recurring_since = self.recurring_until = 0  # in seconds of the clock
        self.hindrances = []  # (chat, from, until): no run could start there
        self._random = random
        self._chats = chats
        self._hub = hub
        self._disk = disk
        self._agent = agent
        self._tally = tally

    def config(self):
        """The watched channel is the one with the same bot's malformed messages."""
        channels, recurring = {}, {}
        for chat, task in self.recurring.items():
            watch = {"senders": [chat.other_bot], "match": "FIRING", "runs_per_hour": 600}
            channels[chat.channel] = {"watch": watch | {"prompt": "Look.", "run_as": chat.bob}}
            recurring[f"{RECURRING}-{task.text}"] = {
                "cron": "* * * * *",
                "channel": chat.quiet_channel,
                "prompt": task.text,
                "run_as": chat.bob,
            }
        return {"channels": channels, "schedules": recurring}

    def begin(self):
        self.recurring_since = time.time()

    def end(self):
        """Or the work would never be finished."""
        self.recurring_until = time.time()
        self._hub.sql("DELETE FROM schedules WHERE name != ''")

    def note_hindrance(self, chats, *, since):
        self.hindrances += [(chat, since, time.time()) for chat in chats]

    async def in_round(self):
        if self._random.random() < _SHARE_OF_ROUNDS_WITH_ALERT:
            await self.alert(self._random.choice(self._chats), self._agent.new_task())

    async def while_hub_is_down(self):
        random = self._random
        if self._disk.is_filled or random.random() > _SHARE_OF_DOWNTIMES_WITH_WORK:
            return
        await self.alert(random.choice(self._chats), self._agent.new_task())
        for seconds in (0, random.uniform(0, _LATEST_DUE_SECONDS)):
            chat, task = random.choice(self._chats), self._agent.new_task()
            self.schedule(chat, chat.channel, task, in_seconds=seconds)

    async def alert(self, chat, task):
        if not self._hub.runs:
            self._tally.note("alerts while the hub was down")
        self.alerts.append(Request(task, chat, await chat.alert(f"[FIRING] {task.text}")))

    def schedule(self, chat, channel, task, *, in_seconds):
        """Stores what `Confirm` does. A hub that runs would not hear of it, so it must be down."""
        assert not self._hub.runs
        timing = Timing(zone="UTC", instant=REAL_CLOCK.now() + int(in_seconds * SECOND))
        place = Place(chat.name, channel)
        new = NewSchedule(owner=chat.bob, place=place, prompt=task.text, timing=timing)
        with closing(open_and_migrate(self._hub.data / "threadhand.db", REAL_CLOCK)) as db:
            self.one_offs.append(OneOff(task, chat, schedules.add(db, new).id))
        if not in_seconds:
            self._tally.note("one-off schedules due while the hub was down")
