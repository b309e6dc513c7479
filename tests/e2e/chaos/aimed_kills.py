"""Kills the hub at each moment of an alert's or a scheduled run's way, on each platform."""

import itertools

from tests.e2e.chaos.tripwire import Moment, Tripwire

ALERT, RUN = "an alert", "a scheduled run"
# One platform goes through these forwards, and the other backwards. So five kills on each already
# hit every moment, and the one in the middle on both.
AIMS = [
    (RUN, Moment.BEFORE_COMMIT),
    (ALERT, Moment.AFTER_COMMIT),
    (RUN, Moment.BEFORE_ANSWER),
    (ALERT, Moment.AFTER_ANSWER),
    (RUN, Moment.AFTER_HEADING),
    (RUN, Moment.AFTER_ANSWER),
    (ALERT, Moment.BEFORE_ANSWER),
    (RUN, Moment.AFTER_COMMIT),
    (ALERT, Moment.BEFORE_COMMIT),
]

_START_SECONDS = 1.5  # about what a start of the hub takes


def occasion(source, moment):
    return f"kills of {source} {moment.value}"


class AimedKiller:
    def __init__(self, hub, team, unattended, agent, tally):
        self.descendants = set()  # that the hub had when it was killed
        self._hub = hub
        self._team = team
        self._unattended = unattended
        self._agent = agent
        self._tally = tally
        self._tripwire = Tripwire(hub.root)
        one, other = team.chats
        self._aims = {one: itertools.cycle(AIMS), other: itertools.cycle(reversed(AIMS))}
        self._comes_live = itertools.cycle((False, True, False, False))  # or while the hub is down
        self._kills = dict.fromkeys(team.chats, 0)

    async def kill_until(self, kills):
        """Each platform gets half of them. One that is away catches up later."""
        share = kills // len(self._kills)
        chats = [
            chat for chat in self._team.reachable_chats for _ in range(share - self._kills[chat])
        ]
        if not chats or not self._hub.runs:
            return
        await self._kill()  # not counted: a schedule can be added only while the hub is down
        for chat in chats:
            self._kills[chat] += 1
            await self._start_and_kill(chat, *next(self._aims[chat]))
        await self._hub.launch()

    async def _start_and_kill(self, chat, source, moment):
        hub, task = self._hub, self._agent.new_task()
        is_live = next(self._comes_live)
        self._tripwire.set(moment, task.number)
        if source == RUN:
            seconds = _START_SECONDS if is_live else 0
            self._unattended.schedule(chat, chat.quiet_channel, task, in_seconds=seconds)
            await hub.launch()
        elif is_live:
            await hub.launch()
            await hub.lives_to_see(lambda: hub.is_ready and chat.connected)
            await self._unattended.alert(chat, task)
        else:
            await self._unattended.alert(chat, task)
            await hub.launch()

        if await hub.lives_to_see(self._tripwire.has_tripped):
            self._tally.aimed_kills += 1
            self._tally.note(occasion(source, moment))
        else:
            self._tally.fail("silent", f"{task.text} never got {moment.value}; see {hub.log}")
        if hub.runs:
            await self._kill()
        self._tripwire.clear()

    async def _kill(self):
        self.descendants.update(self._hub.children())
        await self._hub.kill()
