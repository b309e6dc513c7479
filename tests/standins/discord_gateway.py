"""The Discord stand-in's socket. Frames are plain text, which discord.py takes too."""

import asyncio
import json
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import WSMsgType, web

from tests.standins.discord_world import BOT, TOKEN, user

GUILD_MESSAGES, DIRECT_MESSAGES, MESSAGE_CONTENT = 1 << 9, 1 << 12, 1 << 15


@dataclass(eq=False)
class Link:
    """One socket. Frames leave through a queue, so that sending never waits on the bot."""

    socket: web.WebSocketResponse
    frames: asyncio.Queue = field(default_factory=asyncio.Queue)
    deaf: bool = False

    def send(self, frame):
        if not self.deaf:
            self.frames.put_nowait(frame if isinstance(frame, str) else json.dumps(frame))

    async def write(self):
        with suppress(ConnectionError):
            while True:
                await self.socket.send_str(await self.frames.get())
                self.frames.task_done()


@dataclass
class Session:
    link: Link
    intents: int
    sequence: int = 0
    replay: deque = field(default_factory=lambda: deque(maxlen=200))

    def send(self, name, data):
        if name.startswith("MESSAGE_"):
            if not self.intents & (GUILD_MESSAGES if "guild_id" in data else DIRECT_MESSAGES):
                return
            if not self.intents & MESSAGE_CONTENT and "guild_id" in data:
                data = data | {"content": "", "embeds": [], "attachments": []}
        self.sequence += 1
        frame = json.dumps({"op": 0, "t": name, "s": self.sequence, "d": data})
        self.replay.append((self.sequence, frame))
        self.link.send(frame)


class Gateway:
    def __init__(self, world):
        self.world = world
        self.token = TOKEN
        self.content_intent = True  # the switch in the developer portal
        self.identifies = self.resumes = self.heartbeats = 0
        self.links = set()
        self.sessions = {}

    @property
    def connected(self):
        return any(s.link in self.links and not s.link.deaf for s in self.sessions.values())

    def dispatch(self, name, data):
        for session in self.sessions.values():
            session.send(name, data)

    async def close(self, code=4000, *, resumable=False):
        if not resumable:
            self.sessions.clear()
        links, self.links = self.links, set()
        for link in links:
            with suppress(TimeoutError):
                await asyncio.wait_for(link.frames.join(), 0.5)
            await link.socket.close(code=code)

    def go_deaf(self):
        self.sessions.clear()
        for link in self.links:
            link.deaf = True

    async def serve(self, request):
        link = Link(web.WebSocketResponse(timeout=0.5, autoping=False))
        await link.socket.prepare(request)
        self.links.add(link)
        writer = asyncio.create_task(link.write())
        link.send({"op": 10, "d": {"heartbeat_interval": 41_250}})
        try:
            async for frame in link.socket:
                if frame.type is WSMsgType.TEXT and not link.deaf:
                    await self._answer(link, **frame.json())
        finally:
            self.links.discard(link)
            writer.cancel()
            await asyncio.gather(writer, return_exceptions=True)
        return link.socket

    async def _answer(self, link, op, d):
        if op == 1:
            self.heartbeats += 1
            link.send({"op": 11})
        elif op in (2, 6) and d["token"] != self.token:
            await link.socket.close(code=4004)
        elif op == 2 and d["intents"] & MESSAGE_CONTENT and not self.content_intent:
            await link.socket.close(code=4014)
        elif op == 2:
            self._identify(link, d["intents"])
        elif op == 6:
            self._resume(link, self.sessions.get(d["session_id"]), d["seq"])

    def _identify(self, link, intents):
        self.identifies += 1
        self.sessions = {name: s for name, s in self.sessions.items() if s.link in self.links}
        name = f"session-{self.identifies}"
        session = self.sessions[name] = Session(link, intents)
        ready = {
            "v": 10,
            "session_id": name,
            "resume_gateway_url": self.world.url.replace("http", "ws", 1) + "/gateway",
            "user": user(BOT),
            "application": {"id": BOT, "flags": 0},
            "guilds": [{"id": guild_id, "unavailable": True} for guild_id in self.world.guilds()],
        }
        session.send("READY", ready)
        for guild in self.world.guilds().values():
            session.send("GUILD_CREATE", guild)

    def _resume(self, link, session, sequence):
        if session is None or session.replay[0][0] > sequence + 1:
            link.send({"op": 9, "d": False})
            return
        self.resumes += 1
        session.link = link
        for number, frame in session.replay:
            if number > sequence:
                link.send(frame)
        session.send("RESUMED", {})
