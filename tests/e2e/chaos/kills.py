"""When and how a daemon is killed. Each kind comes in its turn, so a short run has them all."""

import asyncio
import itertools
from contextlib import suppress

import psutil

from tests.e2e.chaos.agent import Tool


class Killer:
    def __init__(self, random, hub, workers, team, unattended, agent, tally):
        self.descendants = set()  # that any daemon had when it was killed
        self._random = random
        self._hub = hub
        self._daemons = [hub, *workers]
        self._team = team
        self._unattended = unattended
        self._agent = agent
        self._tally = tally
        self._victims = itertools.cycle([*workers, hub])
        self._takes_tree = itertools.cycle((False, False, True))
        self._moments = itertools.cycle(
            (
                self._after_post,
                self._in_tool_call_of_claude,
                self._in_tool_call_of_openai,
                self._while_starting,
                self.at_any_moment,
                self._after_post,
                self.at_any_moment,
                self._after_post,
                self.at_any_moment,
            )
        )
        self._seconds_into_start = itertools.cycle(tenths / 10 for tenths in range(15))

    async def at_next_moment(self):
        await next(self._moments)()

    async def at_any_moment(self):
        victim = next(self._victims)
        await victim.becomes_ready()
        await asyncio.sleep(self._random.uniform(0, 1.5))
        await self.kill(victim)

    async def kill(self, victim, occasion=""):
        """And start it again. One that has ended by itself is not counted."""
        if victim.runs:
            await self._end(victim, occasion)
            if victim is self._hub:
                await self._unattended.while_hub_is_down()
            await victim.launch()

    async def _while_starting(self):
        """That takes a kill before it, so this makes two."""
        victim = next(self._victims)
        await victim.becomes_ready()
        await self.kill(victim)
        await asyncio.sleep(next(self._seconds_into_start))
        await self.kill(victim, "" if victim.is_ready else "kills during a start")

    async def _after_post(self):
        hub, team = self._hub, self._team
        killed = asyncio.Event()

        async def kill_before_the_response():
            team.on_answer = None
            await self._end(hub, "kills between a post and its record")
            killed.set()

        await hub.becomes_ready()
        team.on_answer = kill_before_the_response
        await self._ask_urgently()
        await hub.lives_to_see(lambda: not team.on_answer)
        if team.on_answer:
            team.on_answer = None
            self._tally.fail("silent", f"no answer was posted; see {hub.log}")
            await self.kill(hub)
        else:
            await killed.wait()
            await hub.launch()

    async def _in_tool_call_of_claude(self):
        await self._in_tool_call("kills in a tool call of Claude Code", on_claude=True)

    async def _in_tool_call_of_openai(self):
        await self._in_tool_call("kills in a tool call of openai", on_claude=False)

    async def _in_tool_call(self, occasion, *, on_claude):
        task = (await self._ask_urgently(on_claude=on_claude, tool=Tool.HELD)).task
        if pid := await self._hub.lives_to_see(lambda: self._agent.held_process(task)):
            held = psutil.Process(pid)
            [host] = [daemon for daemon in self._daemons if held in daemon.children()]
            await self.kill(host, occasion)
        else:
            self._tally.fail("silent", f"{task.text} never ran its tool; see {self._hub.log}")
            await self.kill(self._hub)

    async def _ask_urgently(self, *, on_claude=False, tool=None):
        """In a new thread, and as bob, who does not queue behind all that alice has asked."""
        chat = self._random.choice(self._team.reachable_chats)
        channel = chat.other_channel if on_claude else chat.channel
        return await self._team.ask(chat, channel=channel, user=chat.bob, tool=tool)

    async def _end(self, victim, occasion):
        descendants = victim.children()
        self.descendants.update(descendants)
        victim.process.kill()
        if next(self._takes_tree):
            for descendant in descendants:
                with suppress(psutil.NoSuchProcess):
                    descendant.kill()
            reach = "kills of a whole tree"
        else:
            reach = "kills that left agents behind"
        await victim.exited()
        self._tally.kills += 1
        if descendants:
            self._tally.note(reach)
        if occasion:
            self._tally.note(occasion)
