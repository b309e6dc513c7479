"""A loopback Discord that the real discord.py talks to."""

from collections import Counter

from aiohttp import web

from tests.standins import discord_world as w
from tests.standins.chat import FakeChat, Seen, until
from tests.standins.discord_api import API, Api
from tests.standins.discord_commands import filled_in
from tests.standins.discord_gateway import Gateway


class FakeDiscord(FakeChat):
    """Beyond `FakeChat`: `forum`, `bot_role`, and `stranger`, who is in no server.

    `nonce_window`      seconds for which a repeated nonce returns the first message
    `strips_invisible`  set it to drop zero-width characters from posts
    `refuse`            route name -> the error code of a 403
    `is_public`         the Public Bot switch
    `commands`          the registered slash commands
    `answered`          interaction id -> the message that answered it, if any
    """

    alice, bob, guest, stranger = w.ALICE, w.BOB, w.GUEST, w.STRANGER
    bot, other_bot, group, bot_role = w.BOT, w.OTHER_BOT, w.GROUP, w.BOT_ROLE
    channel, other_channel, forum, dm = w.CHANNEL, w.OTHER_CHANNEL, w.FORUM, w.DM

    def __init__(self, nonce_window=120.0):
        self.nonce_window = nonce_window
        self.strips_invisible = False
        self.max_upload = 10 * 2**20
        self.faults, self.notes, self.calls, self.commands = [], [], [], []
        self.ephemeral = []
        self.is_public = False
        self.retry_after = 0.2
        self.on_post = None
        self.limits = False
        self.throttled = 0
        self.refuse, self.answered, self.pings, self.reactions = {}, {}, {}, {}
        self.world = w.World()
        self.gateway = Gateway(self.world)
        self._api = Api(self)
        self._edits = Counter()
        self._posts = {}
        self._buttons = {}  # (message id, edits) -> the message as it was
        app = web.Application(client_max_size=2**26)
        app.add_routes([web.get("/gateway", self.gateway.serve), *self._api.routes()])
        self._runner = web.AppRunner(app, shutdown_timeout=0.5, access_log=None)

    async def __aenter__(self):
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.world.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *exc):
        await self.gateway.close()
        await self._runner.cleanup()

    @property
    def env(self):
        return {
            "DISCORD_BOT_TOKEN": w.TOKEN,
            "DISCORD_API_URL": self.world.url + API,
            "DISCORD_GATEWAY_URL": self.world.url.replace("http", "ws", 1) + "/gateway",
        }

    @property
    def connected(self):
        return self.gateway.connected

    async def say(
        self,
        text,
        *,
        user=None,
        channel=None,
        thread="",
        mention=True,
        files=(),
        age=0.0,
        reply_to=None,
        **fields,
    ):
        """In `forum` with no thread, it starts a post. `fields` go into the raw message."""
        user, channel = user or self.alice, channel or self.channel
        message_id = self.world.snowflake(age)
        if channel == self.forum and not thread:
            thread = message_id
        if thread and thread not in self.world.channels:
            self.open_thread(channel, thread, "a thread", user)
        if reply_to:
            reference = {"message_id": reply_to.id, "channel_id": thread or channel}
            fields |= {"type": 19, "message_reference": reference}
        text = f"<@{self.bot}> {text}" if mention else text
        return self.seen(self.publish(thread or channel, user, text, files, message_id, **fields))

    async def alert(self, text):
        embed = {"type": "rich", "description": text}
        return await self.say("", user=self.other_bot, mention=False, embeds=[embed])

    async def edit(self, seen, text):
        """Keeps the bot's mention, if the message opened with it."""
        message, mention = self.world.messages[seen.id], f"<@{self.bot}>"
        if message["content"].startswith(mention) and mention not in text:
            text = f"{mention} {text}"
        self.revise(message, {"content": text})

    async def delete(self, seen):
        self.retract(self.world.messages[seen.id])

    async def click(self, seen, label, *, user=None):
        message = self._buttons[seen.id, seen.edits]
        buttons = [button for row in message["components"] for button in row["components"]]
        custom_id = {button["label"]: button["custom_id"] for button in buttons}[label]
        data = {"custom_id": custom_id, "component_type": 2}
        return self._interact(3, message["channel_id"], user, data, message=message)

    async def slash(self, name, text="", *, user=None, channel=None, thread="", values=None):
        """Use a registered slash command, and return the message that answers it."""
        command = await until(lambda: next((c for c in self.commands if c["name"] == name), None))
        options = filled_in(command, text, values or {})
        data = {"id": command["id"], "name": name, "type": 1, "options": options}
        interaction = self._interact(2, thread or channel or self.channel, user, data)
        return self.seen(await until(lambda: self.answered.get(interaction)))

    def private_posts(self):
        """Those that only the person who used a command or a button sees."""
        return [self.seen(message) for message in self.ephemeral]

    def expire_interactions(self):
        self._api.interactions.clear()

    def posts(self):
        return [self.seen(message) for message in self._posts.values()]

    def look(self, seen):
        return self.seen(self.world.messages[seen.id])

    async def drop(self, *, resumable=False):
        await self.gateway.close(resumable=resumable)

    def go_deaf(self):
        self.gateway.go_deaf()

    async def revoke(self):
        self.gateway.token = "reset"
        await self.gateway.close(4004)

    def link_to_thread(self, root):
        return f"https://discord.com/channels/{w.GUILD}/{root.id}"

    def link_in_dm(self, message):
        return f"https://discord.com/channels/@me/{self.dm}/{message.id}"

    def add_bot_to_foreign_guild(self):
        """As the stranger can, if the bot is public."""
        self.world.add_bot_to_foreign_guild()
        guild = self.world.guilds()[w.FOREIGN_GUILD]
        del guild["unavailable"]  # which is how Discord tells a join from the end of an outage
        self.gateway.dispatch("GUILD_CREATE", guild)

    def remove_channel(self, channel):
        """Or a thread."""
        gone = self.world.channels[channel]
        for one in list(self.world.channels.values()):
            if channel in (one["id"], one.get("parent_id")):
                del self.world.channels[one["id"]]
                for message_id in self.world.order.pop(one["id"], ()):
                    del self.world.messages[str(message_id)]
                    self._posts.pop(str(message_id), None)
        self.gateway.dispatch("THREAD_DELETE" if "parent_id" in gone else "CHANNEL_DELETE", gone)

    def archive(self, thread, *, archived=True, locked=False):
        metadata = self.world.channels[thread]["thread_metadata"]
        metadata.update(archived=archived, locked=locked, archive_timestamp=w.iso())
        self.gateway.dispatch("THREAD_UPDATE", self.world.channels[thread])

    def overwrite(self, channel, target, *, allow=0, deny=0):
        """Set what a person or a role may do in a channel."""
        kind = 1 if target in w.NAMES else 0
        overwrite = {"id": target, "type": kind, "allow": str(allow), "deny": str(deny)}
        self.world.channels[channel]["permission_overwrites"].append(overwrite)
        self.gateway.dispatch("CHANNEL_UPDATE", self.world.channels[channel])

    def open_private_thread(self, *members):
        """In `channel`. Returns its id. The bot hears of it only as one of its members."""
        thread = self.world.open_thread(self.channel, self.world.snowflake(), "secret", members[0])
        thread["type"] = w.PRIVATE_THREAD
        self.world.thread_members[thread["id"]] = members
        if self.bot in members:
            self.gateway.dispatch("THREAD_CREATE", thread)
        return thread["id"]

    def expire_urls(self):
        self.world.signature += 1

    # What people's actions and the bot's requests share.

    def open_thread(self, parent, thread_id, name, owner):
        thread = self.world.open_thread(parent, thread_id, name, owner)
        self.gateway.dispatch("THREAD_CREATE", thread | {"newly_created": True})
        if thread_id in self.world.messages:  # Discord points back at the first message
            reference = {"message_id": thread_id, "channel_id": parent}
            pointer = self.world.store(
                thread_id, owner, "", str(int(thread_id) + 1), type=21, message_reference=reference
            )
            self.gateway.dispatch("MESSAGE_CREATE", self.world.event(pointer))
        return thread

    def publish(self, channel, author, text, files=(), message_id=None, **fields):
        if self.world.channel(channel).get("thread_metadata", {}).get("archived"):
            self.archive(channel, archived=False)
        fields["attachments"] = [self.world.attachment(*file) for file in files]
        message_id = message_id or self.world.snowflake()
        message = self.world.store(channel, author, text, message_id, **fields)
        if author == self.bot and not message["flags"] & 1 << 6:
            self._posts[message_id] = message
        self.gateway.dispatch("MESSAGE_CREATE", self.world.event(message))
        return message

    def revise(self, message, changes):
        message.update(changes, edited_timestamp=w.iso())
        self._edits[message["id"]] += 1
        self.gateway.dispatch("MESSAGE_UPDATE", self.world.event(message))

    def retract(self, message):
        shown = self.world.event(message)
        self.world.remove(message["id"])
        self._posts.pop(message["id"], None)
        ids = {key: shown[key] for key in ("id", "channel_id", "guild_id") if key in shown}
        self.gateway.dispatch("MESSAGE_DELETE", ids)

    def seen(self, message):
        message_id, channel = message["id"], self.world.channels[message["channel_id"]]
        edits, text = self._edits.get(message_id, 0), message["content"]
        if message["components"] and (message_id, edits) not in self._buttons:
            self._buttons[message_id, edits] = self.world.view(message)
        if "\u2060" <= text[-1:] <= "\u2064":
            text = text.rstrip("\u2060\u2061\u2062\u2063\u2064").rstrip()
        return Seen(
            id=message_id,
            channel=channel.get("parent_id", channel["id"]),
            thread=channel["id"] if "thread_metadata" in channel else "",
            text=text,
            buttons=[
                b["label"]
                for row in message["components"]
                for b in row["components"]
                if "label" in b
            ],
            files={f["filename"]: self.world.blobs[f["id"]] for f in message["attachments"]},
            reactions=list(self.reactions.get(message_id, ())),
            pinged=list(self.pings.get(message_id, ())),
            edits=edits,
        )

    def _interact(self, kind, channel_id, user, data, **fields):
        channel, interaction = self.world.channel(channel_id), self.world.snowflake()
        event = fields | {
            "id": interaction,
            "application_id": self.bot,
            "type": kind,
            "token": f"token-{interaction}",
            "version": 1,
            "attachment_size_limit": self.max_upload,
            "channel_id": channel_id,
            "channel": channel,
            "app_permissions": str(self.world.bot_permissions(channel_id)),
            "data": data,
        }
        if channel["type"] == w.DIRECT:
            event["user"] = w.user(user or self.alice)
        else:
            event |= {"guild_id": w.GUILD, "member": self.world.member(user or self.alice)}
        self._api.interactions[event["token"]] = event
        self.gateway.dispatch("INTERACTION_CREATE", event)
        return interaction
