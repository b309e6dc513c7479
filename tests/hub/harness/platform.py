"""The `ChatPlatform` through which the hub uses the chat service in memory."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace

from gateway.model.excerpt import Excerpt
from tests.hub.harness.chat import BOT, Posted
from tests.hub.harness.seams import (
    ChatError,
    Named,
    NotAllowedHere,
    PlaceView,
    Post,
    Refused,
    TerminalPlatform,
)

POST_LENGTH = 4000


class Connection:
    """Begins the listener's calls in the order of their events, and does not wait for them."""

    def __init__(self, listener, tasks):
        self.listener = listener
        self._tasks = tasks

    def emit(self, event):
        return self._tasks.create_task(event(self.listener))


class MemoryPlatform:
    keeps_history = True
    shows_status = True
    limits_length = True
    trusts_everyone = False

    def __init__(self, chat):
        self._chat = chat
        self.name = chat.name
        self.threads_in_dms = chat.threads_in_dms
        self.edits_per_minute = chat.edits_per_minute
        self.history_per_minute = chat.history_per_minute
        self.working_sign_seconds = chat.working_sign_seconds

    @property
    def ready(self):
        return bool(self._chat.connection and self._chat.online)

    async def login(self): ...

    async def close(self): ...

    async def checks(self):
        return []

    async def try_channel(self, channel):
        raise AssertionError("only `doctor` tries a channel, and never the hub")

    async def listen(self, listener):
        async with self._call("listen"), asyncio.TaskGroup() as tasks:
            self._chat.connection = Connection(listener, tasks)
            try:
                if self._chat.online:
                    listener.connected()
                await asyncio.Future()
            finally:
                self._chat.connection = None

    @asynccontextmanager
    async def _call(self, method, place=None, post=None):
        async with self._chat.faults.call(method, place, post):
            if place and place.parent not in self._chat.channels:
                raise Refused("the channel is gone")
            yield

    async def person(self, user, place):
        async with self._call("person"):
            if user in self._chat.broken_profiles:
                raise ChatError("internal_error")
            if user not in self._chat.people:
                raise Refused("there is no such user")
            return self._chat.people[user]

    async def who_is(self, entry, place):
        async with self._call("who_is"):
            if entry in self._chat.people:
                return Named(self._chat.people[entry].name, (entry,))
            people = self._chat.people.values()
            members = tuple(person.id for person in people if entry in person.groups)
            return Named(entry[1:].lower(), members, is_group=True) if members else None

    async def view_of(self, place, user):
        async with self._call("view_of", place):
            channel = place.channel
            if channel.startswith("D"):
                is_theirs = self._chat.dm_of(user).channel == channel
                return PlaceView(
                    name="a DM", is_open_to_them=is_theirs, is_public=False, is_dm=True
                )
            members = self._chat.private_channels.get(place.parent)
            members = self._chat.private_threads.get(place, members)
            return PlaceView(
                name=f"#{channel[1:].lower()}",
                is_open_to_them=members is None or user in members,
                is_public=members is None,
                space=self._chat.spaces.get(place.parent, ""),
                is_private_thread=place in self._chat.private_threads,
            )

    async def has_guests(self, place):
        async with self._call("has_guests", place):
            return place.parent in self._chat.channels_with_guests

    def could_have_channel(self, channel_id):
        return True

    async def dm_with(self, user):
        async with self._call("dm_with"):
            dm = self._chat.dm_of(user)
            if dm not in self._chat.channels:
                self._chat.channels.append(dm)
            return dm

    async def check_posting(self, place):
        if place in self._chat.closed_places and self._chat.tells_of_closed_places:
            self._refuse_if_closed(place)

    def _refuse_if_closed(self, place):
        if detour := self._chat.closed_places.get(place):
            raise NotAllowedHere("the bot may not post there", detour)

    async def show_working(self, place, is_working):
        async with self._call("show_working", place):
            self._chat.working_signs.append((place, is_working))

    async def readable(self, text, place):
        async with self._call("readable"):
            for person in self._chat.people.values():
                text = text.replace(f"<@{person.id}>", f"@{person.name}")
            return text

    async def download(self, message, file, path):
        async with self._call("download"):
            return self._chat.files[file.id]

    async def channels(self):
        async with self._call("channels"):
            return [place for place in self._chat.channels if place not in self._chat.unlisted]

    async def active_threads(self, channel, after):
        async with self._call("active_threads", channel):
            places = [m.place for m in reversed(self._later_than(after)) if m.place.thread]
            return [place for place in dict.fromkeys(places) if place.parent == channel]

    async def history(self, place, after):
        async with self._call("history", place):
            for message in self._later_than(after):
                if message.place == place:
                    yield message

    async def above(self, message, after, limit):
        place = message.place
        async with self._call("above", place):
            end = self._chat.messages.get(message.id, message).at  # real services go by the id
            earlier = [m for m in self._later_than(after) if m.at < end]
            first = [replace(m, place=place) for m in earlier if m.id == place.thread]
            return first + [m for m in earlier if m.place == place][-limit:]

    async def thread_at(self, reference, here):
        channel, _, thread = reference.removeprefix("https://chat.example.com/").rpartition("/")
        return replace(here, channel=channel or here.channel, thread=thread)

    async def excerpt(self, place, after, before, limit):
        async with self._call("excerpt", place):
            in_time = [m for m in self._later_than(after) if m.at < before]
            first = [m for m in in_time if (m.place, m.id) == (place.parent, place.thread)]
            rest = [m for m in in_time if m.place == place]
            threads = {m.place.thread for m in self._chat.messages.values()}
            return Excerpt(
                messages=(*first, *rest[-limit:]),
                with_replies=frozenset(m.id for m in rest if m.id in threads),
                omits_earlier=len(rest) > limit,
            )

    def _later_than(self, after):
        later = [message for message in self._chat.messages.values() if message.at > after]
        return sorted(later, key=lambda message: message.at)

    def split(self, reply):
        starts = range(0, len(reply.text) or 1, POST_LENGTH)
        posts = [Post(reply.text[at : at + POST_LENGTH], title=reply.title) for at in starts]
        posts[0] = replace(
            posts[0], notify=reply.notify, also_notify=reply.also_notify, reply_to=reply.reply_to
        )
        posts[-1] = replace(
            posts[-1], footer=reply.footer, buttons=reply.buttons, takes_words=reply.takes_words
        )
        posts += [Post("", file=file) for file in reply.files]
        return [replace(post, private_to=reply.private_to) for post in posts]

    async def send(self, place, post, key):
        async with self._call("send", place, post):
            self._refuse_if_closed(place)
            message = self._chat.write(post.text, by=BOT, place=place, mention=False)
            self._chat.posted[message.id] = Posted(message.id, place, key, [post])
            self._chat.announce(message)
            return message.id

    async def find(self, place, post, key, after):
        async with self._call("find", place):
            for posted in self._chat.posted.values():
                is_recent = self._chat.messages[posted.id].at > after
                if (posted.place, posted.key) == (place, key) and is_recent:
                    return posted.id
            return None

    async def edit(self, place, message_id, post):
        async with self._call("edit", place, post):
            self._own(message_id).versions.append(post)

    async def delete(self, place, message_id):
        async with self._call("delete", place):
            posted = self._own(message_id)
            del self._chat.posted[posted.id], self._chat.messages[posted.id]

    def _own(self, message_id):
        if message_id not in self._chat.posted:
            raise Refused("there is no such message")
        return self._chat.posted[message_id]

    async def react(self, message):
        async with self._call("react", message.place):
            self._chat.reactions.append(message)

    async def link_to(self, place, message_id):
        async with self._call("link_to", place):
            target = place.thread or message_id
            return f"https://chat.example.com/{place.channel}/{target}" if target else ""


class MemoryTerminal(MemoryPlatform):
    keeps_history = TerminalPlatform.keeps_history
    shows_status = TerminalPlatform.shows_status
    limits_length = TerminalPlatform.limits_length
    trusts_everyone = TerminalPlatform.trusts_everyone
