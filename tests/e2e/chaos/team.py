"""The people: what they write, and which buttons they press."""

import asyncio
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import partial

from tests.e2e.chaos.agent import ANSWER, Task, Tool
from tests.standins.chat import FakeChat, Seen

_LIVELY_THREADS = 8  # people write in the latest threads only
_PRESS_AGAIN_SECONDS = 1.0  # a press is lost if a kill follows it


@dataclass(frozen=True)
class Request:
    task: Task
    chat: FakeChat
    message: Seen

    @property
    def place(self):
        """Where its answer belongs."""
        message = self.message
        thread = "" if message.channel == self.chat.dm else message.thread or message.id
        return self.chat.name, message.channel, thread


class Team:
    """Claude Code serves each platform's `other_channel`, and the `openai` backend the rest."""

    def __init__(self, random, chats, agent):
        self.chats = chats
        self.requests = {}  # by number
        self.answered = set()  # numbers
        self.on_answer = None  # an async hook: an answer is posted, and the bot does not know yet
        self.ignores_cards = False
        self._random = random
        self._agent = agent
        self._threads = defaultdict(list)  # by chat and channel
        self._cards = []  # (chat, card), while it may be open
        self._pressed_at = {}  # by the post's id
        for chat in chats:
            chat.on_post = partial(self._see, chat)

    @property
    def reachable_chats(self):
        return [chat for chat in self.chats if not chat.is_away]

    async def ask(self, chat, *, channel=None, thread="", user=None, poison=None, **task_fields):
        task = self._agent.new_task(**task_fields)
        if poison:
            chat.poisons[task.number] = poison
        mention = not thread and channel != chat.dm
        message = await chat.say(
            task.text, user=user, channel=channel, thread=thread, mention=mention
        )
        self.requests[task.number] = request = Request(task, chat, message)
        return request

    async def ask_anything(self):
        """Also on a platform that is away, since only the bot is cut off from it."""
        random = self._random
        chat = random.choice(self.chats)
        [channel] = random.choices((chat.channel, chat.dm, chat.other_channel), (85, 10, 5))
        [tool] = random.choices((None, Tool.ALLOWED, Tool.ON_CARD), (87, 10, 3))
        if channel == chat.other_channel:
            tool = random.choice((None, Tool.ALLOWED, Tool.ON_CARD))
        threads, thread = self._threads[chat, channel], ""
        if threads and random.random() < 0.8:
            thread = random.choice(threads[-_LIVELY_THREADS:])
        is_long = random.random() < 0.15
        request = await self.ask(chat, channel=channel, thread=thread, tool=tool, is_long=is_long)
        if not thread and channel != chat.dm:
            threads.append(request.message.id)

    async def ask_for_poisoned_answer(self, chat, poison):
        """In the middle of a new thread. No thread has two, so a notice there stands for it."""
        thread = (await self.ask(chat)).message.id
        await self.ask(chat, thread=thread, poison=poison)
        await self.ask(chat, thread=thread)
        self._threads[chat, chat.channel].append(thread)

    async def keep_allowing(self):
        while True:
            self._cards = [(chat, card) for chat, card in self._cards if chat.look(card).buttons]
            for chat, card in self._cards:
                if not self.ignores_cards:
                    await self._press(chat, card, "Allow")
            await asyncio.sleep(0.1)

    async def press_continue(self, places):
        for chat in self.chats:
            for post in chat.posts():
                if "Continue" in post.buttons and (chat.name, post.channel, post.thread) in places:
                    await self._press(chat, post, "Continue")

    async def _press(self, chat, post, label):
        is_due = time.monotonic() > self._pressed_at.get(post.id, 0) + _PRESS_AGAIN_SECONDS
        if is_due and chat.connected:
            self._pressed_at[post.id] = time.monotonic()
            await chat.click(post, label)

    async def _see(self, chat, post):
        chat.calls.clear()  # a long run must not grow
        if "Allow" in post.buttons:
            self._cards.append((chat, post))
        elif not post.buttons and (answer := ANSWER.search(post.text)):
            self.answered.add(int(answer[1]))
            if self.on_answer:
                await self.on_answer()
