import asyncio
from contextlib import AsyncExitStack

import pytest

from gateway.chat.discord import DiscordPlatform
from tests.standins.chat import until
from tests.standins.discord import FakeDiscord


class Heard:
    """A listener that records. Set `gate` to hold it up, or `fail` to make it raise once."""

    def __init__(self):
        self.order, self.messages, self.edits, self.deletions, self.presses = [], [], [], [], []
        self.note, self.gate, self.fail = "", None, False

    def connected(self):
        self.order.append("connected")

    async def message(self, message):
        await self._take(message.text)
        self.messages.append(message)

    async def edited(self, message):
        self.edits.append(message)

    async def deleted(self, place, message_id):
        self.deletions.append((place, message_id))

    async def may_use(self, user, place):
        return True

    async def pressed(self, press):
        await self._take(press.action)
        self.presses.append(press)
        return self.note

    async def of(self, seen):
        return await until(lambda: next((m for m in self.messages if m.id == seen.id), None))

    async def _take(self, what):
        if self.gate:
            await self.gate.wait()
        if self.fail:
            self.fail = False
            raise OSError("disk full")
        self.order.append(what)


@pytest.fixture
async def chat():
    async with FakeDiscord() as chat:
        yield chat


@pytest.fixture
def heard():
    return Heard()


@pytest.fixture
async def start(chat, tmp_path):
    """Makes platforms that share only their state folder, as after a restart."""

    async def start(listener=None, *, wait=True, **options):
        settings = {name[8:].lower().removeprefix("bot_"): v for name, v in chat.env.items()}
        platform = DiscordPlatform(**settings | {"state_dir": tmp_path} | options)
        stack.push_async_callback(platform.close)
        await platform.login()
        if listener:
            platform.task = asyncio.create_task(platform.listen(listener))
            stack.push_async_callback(stop, platform)
            await until(lambda: platform.ready or platform.task.done() or not wait)
        return platform

    async with AsyncExitStack() as stack:
        yield start


@pytest.fixture
async def bot(start, heard):
    return await start(heard)


async def stop(platform):
    platform.task.cancel()
    await asyncio.gather(platform.task, return_exceptions=True)
