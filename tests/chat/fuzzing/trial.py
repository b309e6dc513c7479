"""The real hub on a real SDK, fed damaged payloads by a stand-in, and then a good message."""

import asyncio
import itertools
import sqlite3
from collections import Counter
from contextlib import asynccontextmanager, closing

from structlog.processors import format_exc_info
from structlog.testing import capture_logs

from tests.chat.fuzzing.mutations import mutate
from tests.hub.harness.runner import ScriptedRunner
from tests.hub.harness.seams import Clock, Database, Settings, open_hub
from tests.standins.chat import until

# Bolt looks for an event's channel and user before we do, and raises if they have odd types.
_REJECTED_BY_BOLT = "cannot read an event from Slack"


class HastyClock(Clock):
    """Spares the trial the pauses between attempts at a file that cannot be fetched."""

    async def sleep(self, seconds):
        await asyncio.sleep(seconds / 20)


class Trial:
    """A subclass has a method for each of its `WAYS`, which sends one damaged payload that way."""

    WAYS = ()
    NEED_CATCH_UP = ()  # the ways whose payload is in an answer that only a catch-up asks for

    def __init__(self, chat, platform, random):
        self.chat, self.platform, self.random = chat, platform, random
        self.counts = Counter()
        self._numbers = itertools.count()
        self._changes = []
        self._owed = []  # the ids of damaged mentions that must still get a turn

    @asynccontextmanager
    async def serving(self, folder):
        self._settings = Settings(data_dir=folder, allowed_users="*", environ={})
        self.platform.history_per_minute = 100_000
        runner = ScriptedRunner(HastyClock())
        try:
            with capture_logs([format_exc_info]) as self.logs:
                async with Database(self._settings.database, clock=runner.clock) as db:
                    await db.execute("PRAGMA synchronous = OFF")
                    async with open_hub(self._settings, db, runner, [self.platform]) as self._hub:
                        await until(lambda: self.platform.ready and self._logged("caught up"))
                        await self.prepare()
                        yield self
        finally:
            await self.platform.close()

    async def attempt(self, way, payloads=1):
        """Raises, with the damage in a note, unless all is well after that many payloads."""
        self._changes.clear()
        try:
            for _ in range(payloads):
                await getattr(self, way)()
            await self._expect_answer(way)
            self._expect_no_harm()
        except BaseException as error:
            error.add_note(f"{self.platform.name}, {way}: {self._changes}")
            raise
        self.counts["good messages answered"] += 1

    async def prepare(self):
        """Two people talk in a thread, and the bot has answered once."""
        self.root = await self.chat.say("a topic", user=self.chat.bob, mention=False)
        await self.chat.say("a reply", user=self.chat.bob, thread=self.root.id, mention=False)
        await self._expect_answer("live")

    def damaged(self, payload):
        return self._mutant(payload).payload

    def damaged_mention(self, message, message_id, inessential):
        """If only its `inessential` keys are damaged, it still has to be answered."""
        mutant = self._mutant(message)
        if mutant.changed_only(inessential):
            self._owed.append(message_id)
        return mutant.payload

    async def say_unannounced(self, text):
        """Alice mentions the bot, and only history has it."""
        raise NotImplementedError

    def _mutant(self, payload):
        mutant = mutate(payload, self.random)
        self._changes.append(mutant.changes)
        self.counts["damaged payloads"] += 1
        return mutant

    async def _expect_answer(self, way):
        text = f"good message {next(self._numbers)}."
        if way in self.NEED_CATCH_UP:
            rounds = self._logged("caught up")
            await self.say_unannounced(text)
            self._hub._supervisors[self.platform.name]._listener.connected()
            await until(lambda: self._logged("caught up") > rounds)
        else:
            await self.chat.say(text, thread=self.root.id if way == "above" else "")
        await until(lambda: any(f"Done: {text}" in post.text for post in self.chat.posts()))

    def _expect_no_harm(self):
        """An error that reached a border is harm too: its payload could have been read in part."""
        errors = [entry for entry in self.logs if entry.get("exception")]
        errors = [entry for entry in errors if entry["event"] != _REJECTED_BY_BOLT]
        assert not errors, errors
        troubles = self._hub.context.troubles.current()
        assert not troubles, troubles
        with closing(sqlite3.connect(self._settings.database)) as db:
            turns = {message_id for (message_id,) in db.execute("SELECT message_id FROM turns")}
        assert turns.issuperset(self._owed), f"no turn for {set(self._owed) - turns}"
        self.counts["damaged mentions taken"] += len(self._owed)
        self._owed.clear()

    def _logged(self, event):
        return sum(entry["event"] == event for entry in self.logs)
