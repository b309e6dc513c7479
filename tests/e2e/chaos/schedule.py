"""When which fault comes. A round is some talk and one kill, and a long fault spans rounds."""

import asyncio
import itertools
import math
import time
from functools import partial

from tests.e2e.chaos.agent import Tool
from tests.e2e.chaos.aimed_kills import AimedKiller
from tests.e2e.chaos.daemons import SLOTS
from tests.e2e.chaos.kills import Killer
from tests.e2e.chaos.platforms import Outage, Poison
from tests.e2e.chaos.unattended import RECURRING

_POST_FAULTS = ("rate_limit", "server_error", "commit_then_5xx", "commit_then_drop")
_ROUNDS_PER_LONG_FAULT = 12
_MESSAGES_PER_POISONED_POST = 100
_SHARE_OF_LIVE_ROUNDS = 0.6
_MOST_CRASHES = 20  # or a daemon that cannot start would keep the run going for ever
_PROGRESS_SECONDS = 30
_SILENT_SECONDS = 60
_STANDSTILL_SECONDS = 150  # the product needs under two minutes to give up on a post
_OPEN_WORK = (
    f"SELECT count(*) FILTER (WHERE message_id NOT GLOB 'schedule:{RECURRING}*'),"
    " count(*) FILTER (WHERE state != 'done'),"
    " (SELECT count(*) FROM outbox WHERE message_id IS NULL) FROM turns"
)


class Schedule:
    def __init__(self, plan, random, hub, workers, disk, team, unattended, agent, tally):
        self.killer = Killer(random, hub, workers, team, unattended, agent, tally)
        self.aimed_killer = AimedKiller(hub, team, unattended, agent, tally)
        self._plan = plan
        self._random = random
        self._hub = hub
        self._workers = workers
        self._disk = disk
        self._team = team
        self._unattended = unattended
        self._tally = tally
        self._to_go_away = itertools.cycle(itertools.permutations(team.chats))
        self._short_faults = itertools.cycle((*_POST_FAULTS * 5, "drop", "drop", "deaf"))
        self._poisons = itertools.cycle(itertools.product(Poison, team.chats))
        self._poisoned_posts = 0
        self._started = self._shown_at = time.monotonic()

    async def play(self):
        kills = self._plan.kills
        await self._hub.until(lambda: all(chat.connected for chat in self._team.chats))
        self._unattended.begin()
        long_faults = self._long_faults()
        for done, long_fault in enumerate(long_faults, start=1):
            until_kills = kills * done // len(long_faults)
            await long_fault(rounds=self._random.randint(1, max(1, kills // len(long_faults) // 3)))
            await self._rounds(until_kills - self._tally.kills)
        await self._rounds(kills - self._tally.kills)
        await self.aimed_killer.kill_until(self._plan.aimed_kills)
        await self._talk()
        await self._settle()

    def _long_faults(self):
        if self._plan.quick:
            return []
        kinds = [partial(self._outage, outage) for outage in Outage] + [self._crowd]
        if self._disk.is_own:
            kinds.insert(2, self._full_disk)
        count = max(len(kinds), self._plan.kills // _ROUNDS_PER_LONG_FAULT)
        return list(itertools.islice(itertools.cycle(kinds), min(count, self._plan.kills // 2)))

    async def _rounds(self, kills):
        enough = self._tally.kills + kills
        while self._tally.kills < enough:
            await self._start_what_has_ended()
            await asyncio.gather(self._talk_in_round(), self.killer.at_next_moment())
            await self.aimed_killer.kill_until(int(self._plan.aimed_kills * self._progress()))
            if time.monotonic() > self._shown_at + _PROGRESS_SECONDS:
                self._show_progress()

    def _progress(self):
        """The share of the run that is over at the next kill."""
        return min(1, (self._tally.kills + 1) / self._plan.kills)

    async def _talk_in_round(self):
        """A round begins with a start, so without the wait nearly all would come by catch-up."""
        if self._random.random() < _SHARE_OF_LIVE_ROUNDS:
            await self._hub.becomes_ready()
        await self._unattended.in_round()
        await self._talk()
        self._say_something_odd(self._random.choice(self._team.chats))

    async def _talk(self):
        """This round's share of the messages and of the poisoned posts."""
        plan, team = self._plan, self._team
        progress = self._progress()
        poisoned = max(len(Poison) * len(team.chats), plan.messages // _MESSAGES_PER_POISONED_POST)
        while not plan.quick and self._poisoned_posts < math.ceil(poisoned * progress):
            self._poisoned_posts += 1
            poison, chat = next(self._poisons)
            await team.ask_for_poisoned_answer(chat, poison)
        await self._disturb()
        while len(team.requests) < plan.messages * progress:
            await team.ask_anything()
            await asyncio.sleep(self._random.uniform(0, 0.15))

    async def _disturb(self):
        chat, fault = self._random.choice(self._team.chats), next(self._short_faults)
        if fault == "drop":
            await chat.drop()
        elif fault == "deaf":
            chat.go_deaf()
        else:
            chat.faults.append(fault)
        self._tally.note("short faults of a platform")

    def _say_something_odd(self, chat):
        chat.say_something_odd(self._random)
        if chat.connected:
            self._tally.note("odd messages sent live")

    # The long faults

    async def _outage(self, outage, rounds):
        """The other platform must answer as this one goes, and after starts without it."""
        away, healthy = next(self._to_go_away)
        await self._hub.lives_to_see(lambda: away.connected)
        await self._talk()
        began = time.time()
        async with away.away(outage):
            self._tally.note(outage.value)
            await self._expect_answer(healthy)
            await self._rounds(rounds)
            await self._expect_answer(healthy)
        if outage is Outage.REVOKED:  # the daemon has said that a new token needs a restart
            await self.killer.kill(self._hub)
        self._unattended.note_hindrance([away], since=began)

    async def _expect_answer(self, chat):
        """From the process that runs now: nothing is killed meanwhile."""
        asked = time.monotonic()
        await self._hub.becomes_ready()
        await self._hub.lives_to_see(lambda: chat.connected, _SILENT_SECONDS)
        self._say_something_odd(chat)
        task = (await self._team.ask(chat, user=chat.bob)).task
        self._tally.note("probes of the healthy platform")
        answered = self._team.answered
        if not await self._hub.lives_to_see(lambda: task.number in answered, _SILENT_SECONDS):
            self._tally.fail("silent", f"{task.text} on {chat.name}; see {self._hub.log}")
        waited = round(time.monotonic() - asked, 1)
        self._tally.slowest_probe_seconds = max(self._tally.slowest_probe_seconds, waited)

    async def _full_disk(self, rounds):
        """It fills under turns that are at work, and is emptied under a daemon that waits."""
        hub, team = self._hub, self._team
        chat = self._random.choice(team.chats)
        await self._expect_answer(chat)
        await self._talk()
        began = time.time()
        self._disk.fill()
        self._tally.note("full disks")
        await team.ask(chat)
        await hub.lives_to_see(self._has_met_full_disk)
        for _ in range(rounds):
            await self.killer.kill(hub, "kills on a full disk")
            self._disk.fill()
            await self._talk()
            await hub.becomes_ready()
            await self._start_what_has_ended()
        await team.ask(chat)
        await hub.lives_to_see(self._has_met_full_disk)
        self._disk.empty()
        self._unattended.note_hindrance(team.chats, since=began)
        await hub.becomes_ready()  # or ends, if it has just refused to start
        await self._start_what_has_ended()

    def _has_met_full_disk(self):
        output = self._hub.output
        return "the disk is nearly full" in output or "Its disk takes no more" in output

    async def _crowd(self, rounds):
        """Nobody answers cards, until more agents wait than may work and one is parked."""
        hub, team = self._hub, self._team
        team.ignores_cards = True
        for _ in range(SLOTS * max(1, len(self._workers)) + 1):
            chat = self._random.choice(team.chats)
            await team.ask(chat, user=chat.bob, tool=Tool.ON_CARD)
        is_parked = await hub.lives_to_see(lambda: hub.events("turn parked"))
        await self.killer.kill(hub, "kills while a turn is parked" if is_parked else "")
        await self._rounds(rounds - 1)
        team.ignores_cards = False

    # Between the rounds, and after them

    async def _start_what_has_ended(self):
        """A daemon may refuse to start on a full disk, and says so. Any other end is a failure."""
        for daemon in (self._hub, *self._workers):
            if daemon.runs:
                continue
            output = daemon.output
            if "takes no more" in output and "Traceback" not in output and "serving" not in output:
                self._tally.note("starts refused on a full disk")
            else:
                self._tally.fail("crashes", f"exit {daemon.process.returncode}; see {daemon.log}")
                assert len(self._tally.failures["crashes"]) < _MOST_CRASHES, output
            await daemon.launch()

    async def _settle(self):
        """Press Continue wherever it is asked for, until all is done or nothing moves any more."""
        hub, team = self._hub, self._team
        await self._start_what_has_ended()
        await hub.becomes_ready()
        self._unattended.end()
        expected = len(team.requests) + len(self._unattended.alerts + self._unattended.one_offs)
        self._show_progress()
        latest, moved_at = None, time.monotonic()
        while hub.runs and time.monotonic() < moved_at + _STANDSTILL_SECONDS:
            [(turns, unfinished, unsent)] = hub.sql(_OPEN_WORK)
            if turns >= expected and not unfinished and not unsent:
                break
            if latest != (state := (turns, unfinished, len(team.answered))):
                latest, moved_at = state, time.monotonic()
            paused = hub.sql("SELECT platform, channel, thread FROM turns WHERE state = 'paused'")
            await team.press_continue(set(paused))
            await asyncio.sleep(0.25)
        self._show_progress()

    def _show_progress(self):
        self._shown_at = time.monotonic()
        seconds, team = self._shown_at - self._started, self._team
        counts = (
            f"{len(team.requests)} messages, {len(team.answered & team.requests.keys())} answered"
        )
        print(f"{seconds:5.0f} s: {self._tally.kills} kills, {counts}", flush=True)
