"""The ways in which a damaged payload can come from Discord."""

from contextlib import asynccontextmanager
from unittest.mock import patch

from gateway.chat.discord import DiscordPlatform
from tests.chat.fuzzing.samples import discord_parts
from tests.chat.fuzzing.trial import Trial
from tests.standins import discord_world as w
from tests.standins.discord import FakeDiscord
from tests.standins.discord_api import Api

INESSENTIAL = {
    *("embeds", "poll", "components", "attachments", "sticker_items", "reactions", "member"),
    *("message_reference", "referenced_message", "message_snapshots"),
    *("timestamp", "edited_timestamp", "mentions", "mention_roles", "pinned", "tts"),
}


class OddDiscord(FakeDiscord):
    def __init__(self):
        super().__init__()
        self.in_history = {}  # id -> what history shows in place of that message
        self.odd_members = {}  # by user id
        self.odd_threads = []
        self._api.history = self._history
        self._api.member = self._member
        self._api.archived_threads = self._archived_threads
        self._api.callback = self._callback

    def _history(self, query, channel):
        page = Api.history(self._api, query, channel)
        return [self.in_history.get(message["id"], message) for message in page]

    def _member(self, _, guild, user):
        member = self.odd_members.get(user, self.world.member(user))
        if isinstance(member, str | None):  # that looks like an outage, which passes
            del self.odd_members[user]
        return member

    def _archived_threads(self, query, channel):
        return {"threads": self.odd_threads, "members": [], "has_more": False}

    def _callback(self, body, interaction, token):
        if token != f"token-{interaction}":
            raise w.ApiError(404, 10062, "Unknown interaction")
        return Api.callback(self._api, body, interaction, token)


class DiscordTrial(Trial):
    NEED_CATCH_UP = ("history", "thread_list", "channel_list")
    WAYS = ("live", "edit", "deletion", "press", "slash", "above", "person", *NEED_CATCH_UP)

    async def live(self):
        event = self._message()
        odd = self.damaged_mention(event, event["id"], self._inessential(event))
        self._dispatch("MESSAGE_CREATE", odd)

    async def edit(self):
        edited = self._message() | {"edited_timestamp": w.iso()}
        self._dispatch("MESSAGE_UPDATE", self.damaged(edited))

    async def deletion(self):
        gone, where = self._message()["id"], {"channel_id": self.chat.channel, "guild_id": w.GUILD}
        self._dispatch("MESSAGE_DELETE", self.damaged(where | {"id": gone}))
        self._dispatch("MESSAGE_DELETE_BULK", self.damaged(where | {"ids": [gone]}))

    async def press(self):
        data = {"custom_id": "0:stop:1-a", "component_type": 2}
        self._interact(3, data, message=self._message())

    async def slash(self):
        option = {"name": "text", "type": 3, "value": "cheap"}
        self._interact(2, {"id": "1", "name": "help", "type": 1, "options": [option]})

    async def history(self):
        message = self._message()
        del message["guild_id"], message["member"]
        odd = self.damaged_mention(message, message["id"], self._inessential(message))
        self.chat.in_history[message["id"]] = odd

    async def thread_list(self):
        world = self.chat.world
        thread = world.open_thread(self.chat.channel, world.snowflake(), "a thread", self.chat.bob)
        world.store(thread["id"], self.chat.bob, "a reply", world.snowflake())
        self._dispatch(self.random.choice(("THREAD_CREATE", "THREAD_UPDATE")), self.damaged(thread))
        self.chat.odd_threads = [self.damaged(thread), *self.chat.odd_threads[:4]]

    async def channel_list(self):
        """The server arrives again, as after a login, with a damaged channel, thread and role."""
        world, guild = self.chat.world, self.chat.world.guild()
        hidden = {"id": self.chat.group, "type": 0, "allow": "0", "deny": "1024"}
        channel = world.channels[self.chat.other_channel] | {"permission_overwrites": [hidden]}
        self._dispatch("CHANNEL_UPDATE", self.damaged(channel))
        guild["channels"].insert(0, self.damaged(channel))
        guild["threads"].insert(0, self.damaged(world.channels[self.root.id]))
        guild["roles"].insert(0, self.damaged(guild["roles"][-1]))
        self._dispatch("GUILD_CREATE", guild)

    async def above(self):
        message = self._message(thread=self.root.id) | {"content": "odd"}
        self.chat.in_history[message["id"]] = self.damaged(message)
        await self.chat.say("more talk", user=self.chat.bob, thread=self.root.id, mention=False)

    async def person(self):
        """The message comes without its author's roles, so they have to be asked for."""
        world, user = self.chat.world, self.chat.world.snowflake()
        world.roles[user] = [self.chat.group]
        self.chat.odd_members[user] = self.damaged(world.member(user) | {"nick": "carol"})
        text = f"<@{self.chat.bot}> I am <@{user}>"
        message = world.store(self.chat.channel, user, text, world.snowflake())
        self._dispatch("MESSAGE_CREATE", world.view(message) | {"guild_id": w.GUILD})

    async def say_unannounced(self, text):
        chat = self.chat
        chat.world.store(chat.channel, chat.alice, f"<@{chat.bot}> {text}", chat.world.snowflake())

    def _message(self, thread=""):
        """A mention by bob or by another bot, which has had no event and is plain in history."""
        chat, world = self.chat, self.chat.world
        author = chat.other_bot if self.random.random() < 0.3 else chat.bob
        stored = world.store(thread or chat.channel, author, "odd", world.snowflake())
        parts = self.random.choice(discord_parts(chat, world.view(world.messages[self.root.id])))
        return world.event(stored) | {"content": f"<@{chat.bot}> odd"} | parts

    def _inessential(self, message):
        return () if message["author"]["bot"] else INESSENTIAL

    def _interact(self, kind, data, **fields):
        with patch.object(self.chat.gateway, "dispatch") as held_back:
            self.chat._interact(kind, self.chat.channel, self.chat.bob, data, **fields)
        _, event = held_back.call_args.args
        self._dispatch("INTERACTION_CREATE", self.damaged(event))

    def _dispatch(self, name, payload):
        """Past the stand-in's own filter, which can read only a sound payload."""
        for session in self.chat.gateway.sessions.values():
            session.sequence += 1
            session.link.send({"op": 0, "t": name, "s": session.sequence, "d": payload})


@asynccontextmanager
async def discord_trial(folder, random):
    async with OddDiscord() as chat:
        platform = DiscordPlatform(
            token=w.TOKEN,
            state_dir=folder,
            api_url=chat.env["DISCORD_API_URL"],
            gateway_url=chat.env["DISCORD_GATEWAY_URL"],
        )
        async with DiscordTrial(chat, platform, random).serving(folder) as trial:
            yield trial
