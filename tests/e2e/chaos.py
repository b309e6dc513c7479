"""Real daemons, killed at random while people write and both platforms misbehave.

The seed fixes what is said and which faults come; the scheduler still varies the timing.
"""

import asyncio
import random
import re
import sys
from collections import Counter, defaultdict
from contextlib import AsyncExitStack
from dataclasses import dataclass

import psutil

from tests.e2e.harness import Site, alive
from tests.standins.discord import FakeDiscord
from tests.standins.model import Call, FakeModel, Reply
from tests.standins.slack import FakeSlack

FAULTS = ["rate_limit", "server_error", "commit_then_5xx", "commit_then_drop"]
WITHOUT_LOOKING = """
from gateway.cli import main
from gateway.hub.output.outbox import Outbox
async def never_found(self, item): return None
assert Outbox._look
Outbox._look = never_found
main()
"""


@dataclass
class Tally:
    messages: int
    kills: int = 0
    kills_after_post: int = 0
    faults: int = 0
    continued: int = 0  # waited for a person, so they are left out of the order
    lost: int = 0
    doubled: int = 0
    out_of_order: int = 0
    orphans: int = 0

    @property
    def failures(self):
        return self.lost, self.doubled, self.out_of_order, self.orphans


def parts(number):
    """Every seventh answer is too long for one Discord message."""
    return [f"answer{number}part{n}" for n in range(3 if number % 7 == 0 else 1)]


def script(request):
    number = int(re.findall(r"request(\d+)", request.prompt)[-1])
    if number % 10 == 0 and not request.tool_results:
        return Reply(calls=[Call("bash", {"command": "setsid sleep 900 >&- 2>&- & sleep 0.3"})])
    filler = " word" * 250 if number % 7 == 0 else ""
    return Reply("\n\n".join(part + filler for part in parts(number)), delay=number % 4 * 0.03)


class Chaos:
    def __init__(self, seed, messages, hub, workers, chats):
        self.random = random.Random(seed)
        self.hub, self.sites, self.chats = hub, [hub, *workers], chats
        self.tally = Tally(messages)
        self.sent = {}  # number -> (chat, Seen)
        self.threads = defaultdict(list)

    async def say(self):
        number, chat = len(self.sent) + 1, self.random.choice(self.chats)
        text, roll, threads = f"request{number}", self.random.random(), self.threads[chat]
        if roll < 0.1:
            seen = await chat.say(text, channel=chat.dm, mention=False)
        elif roll < 0.25 or not threads:
            seen = await chat.say(text)
            threads.append(seen.id)
        else:
            seen = await chat.say(text, thread=self.random.choice(threads[-8:]), mention=False)
        self.sent[number] = chat, seen

    async def disturb(self):
        chat, roll = self.random.choice(self.chats), self.random.random()
        if roll < 0.12:
            chat.faults.append(self.random.choice(FAULTS))
        elif roll < 0.13:
            await chat.drop()
        elif roll < 0.135:
            chat.go_deaf()
        else:
            return
        self.tally.faults += 1

    async def round(self, victim, messages):
        """Talk, and kill the victim: while it starts, at some moment, or right after a post."""
        roll, process = self.random.random(), victim.process
        if roll > 0.1:
            await victim.until(
                lambda: victim.events("connected" if victim is self.hub else "worker ready")
            )
        agents = []

        def kill():
            for chat in self.chats:
                chat.on_post = None
            agents.extend(victim.children())
            process.kill()

        async def kill_after_post(seen):
            if "answer" in seen.text and not agents and process.returncode is None:
                self.tally.kills_after_post += 1
                kill()
                await process.wait()

        for _ in range(messages):
            await self.say()
            await self.disturb()
            await asyncio.sleep(self.random.uniform(0, 0.15))
        if victim is self.hub and roll > 0.6:
            for chat in self.chats:
                chat.on_post = kill_after_post
            await self.say()
            await asyncio.wait([asyncio.ensure_future(process.wait())], timeout=3)
        else:
            await asyncio.sleep(self.random.uniform(0, 0.8))
        if process.returncode is None:
            kill()
        assert await victim.exited() == -9, victim.output
        self.tally.kills += 1
        await victim.launch("serve" if victim is self.hub else "worker")
        return agents

    async def settle(self, seconds):
        """Press Continue wherever it is asked for, until nothing is left to do."""
        busy = (
            "SELECT (SELECT count(*) FROM turns WHERE state != 'done')"
            " + (SELECT count(*) FROM outbox WHERE message_id IS NULL), count(*) FROM turns"
        )
        clicked = set()
        await self.hub.until(lambda: len(self.hub.events("connected")) >= len(self.chats))
        for _ in range(seconds * 4):
            if self.hub.sql(busy) == [(0, len(self.sent))]:
                return
            for chat in filter(lambda chat: chat.connected, self.chats):
                for post in chat.posts():
                    if "Continue" in post.buttons and post.id not in clicked:
                        clicked.add(post.id)
                        await chat.click(post, "Continue")
            await asyncio.sleep(0.25)

    def count(self, agents):
        tally = self.tally
        tally.messages = len(self.sent)
        waited = {row[0] for row in self.hub.sql("SELECT message_id FROM turns WHERE confirmed_at")}
        tally.continued = len(waited)
        found, by_place = Counter(), defaultdict(list)
        for chat in self.chats:
            for post in chat.posts():
                for number, part in re.findall(r"answer(\d+)part(\d)", post.text):
                    origin, seen = self.sent[int(number)]
                    home = (seen.channel, "" if seen.channel == chat.dm else seen.thread or seen.id)
                    if (origin, *home) == (chat, post.channel, post.thread):
                        found[f"answer{number}part{part}"] += 1
                        if seen.id not in waited:
                            by_place[chat, *home].append((int(number), int(part)))
        tally.lost = sum(any(not found[part] for part in parts(n)) for n in self.sent)
        tally.doubled = sum(any(found[part] > 1 for part in parts(n)) for n in self.sent)
        for order in by_place.values():
            once = list(dict.fromkeys(order))
            tally.out_of_order += sum(a > b for a, b in zip(once, once[1:], strict=False))  # noqa: RUF007
        workspaces = {str(site.workspace) for site in self.sites}
        stray = {p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] in workspaces}
        orphans = list(filter(alive, {*agents, *stray}))
        tally.orphans = len(orphans)
        for orphan in orphans:
            orphan.kill()


async def run(root, *, seed, messages, kills, look=True, temporal=""):
    """With a Temporal address, the hub and two workers are killed in turn."""
    async with AsyncExitStack() as stack:
        model = await stack.enter_async_context(FakeModel(script))
        chats = [await stack.enter_async_context(chat) for chat in (FakeSlack(), FakeDiscord(0))]
        hub = Site(root / "hub", chats[0], model)
        workers = [Site(root / name, None, model) for name in ("one", "two") if temporal]
        for site in (hub, *workers):
            site.use("openai", AGENT_ACCESS="full", SESSION_SCOPE="thread")
            site.env |= {"TEMPORAL_ADDRESS": temporal, "WORKER_NAME": site.root.name}
            stack.push_async_callback(site.close)
        for chat in chats:
            chat.retry_after = 0.2
        if not look:
            hub.command = [sys.executable, "-P", "-c", WITHOUT_LOOKING]
        for worker in workers:
            await worker.launch("worker")
        users = ",".join(chat.alice for chat in chats)
        await hub.start(**chats[1].env, SOCKET_TIMEOUT_SECONDS="4", ALLOWED_USERS=users)

        chaos, agents = Chaos(seed, messages, hub, workers, chats), []
        for n in range(kills):
            share = -(-(messages - len(chaos.sent)) // (kills - n))
            agents += await chaos.round(chaos.sites[n % len(chaos.sites)], share)
        await chaos.settle(seconds=120 + messages // 5)
        for site in chaos.sites:
            await site.stop()
        chaos.count(agents)
        return chaos.tally
