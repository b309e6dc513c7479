"""A platform connected to its stand-in, with a listener that records what it hears."""

import asyncio
from contextlib import asynccontextmanager, suppress

from gateway.model.chat import Place, Reply
from gateway.model.chat_errors import Fatal
from tests.standins.chat import until


class Recorder:
    def __init__(self):
        self.connections = 0
        self.messages, self.edits, self.deletions, self.presses = [], [], [], []
        self.note = ""
        self.on_message = None

    def connected(self):
        self.connections += 1

    async def message(self, message):
        if self.on_message:
            await self.on_message(message)
        self.messages.append(message)

    async def edited(self, message):
        self.edits.append(message)

    async def deleted(self, place, message_id):
        self.deletions.append((place, message_id))

    async def may_use(self, user, place):
        return True

    async def pressed(self, press):
        self.presses.append(press)
        return self.note


class Rig:
    def __init__(self, chat, platform):
        self.chat, self.platform, self.heard = chat, platform, Recorder()
        self.channel = Place(platform.name, chat.channel)
        self.listening = None
        self._keys = 0

    async def arrival(self, seen):
        return await until(lambda: next((m for m in self.heard.messages if m.id == seen.id), None))

    async def hear(self, text, **how):
        return await self.arrival(await self.chat.say(text, **how))

    def thread(self, root):
        return Place(self.platform.name, self.chat.channel, root.id)

    async def reply(self, text, place=None, **fields):
        """Split and send a reply, and return its posts as people see them."""
        ids = []
        for post in self.platform.split(Reply(text, **fields)):
            self._keys += 1
            ids.append(await self.platform.send(place or self.channel, post, f"key-{self._keys}"))
        return self.chat.posts()[-len(ids) :]

    async def history(self, place, after=0):
        return [message async for message in self.platform.history(place, after)]


@asynccontextmanager
async def connected(chat, platform):
    rig = Rig(chat, platform)
    try:
        await platform.login()
        rig.listening = asyncio.create_task(platform.listen(rig.heard))
        await until(lambda: rig.listening.done() or (platform.ready and chat.connected))
        yield rig
    finally:
        if rig.listening:
            rig.listening.cancel()
            with suppress(asyncio.CancelledError, Fatal):
                await rig.listening
        await platform.close()
