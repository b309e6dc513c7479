"""The Discord stand-in's state: a server, its people, channels and messages."""

import base64
import bisect
import os
import re
import time
from collections import defaultdict
from datetime import UTC, datetime

from tests.standins import discord_permissions as p

EPOCH_US = 1_420_070_400_000_000
GUILD, CHANNEL, BOT, ALICE, BOT_ROLE, BOB, GUEST, OTHER_BOT, STRANGER, GROUP = (
    str(100_000_000_000_000_001 + n) for n in range(10)
)
OTHER_CHANNEL, FORUM, DM = (str(100_000_000_000_000_021 + n) for n in range(3))
# The stranger's own server, which the bot may be added to.
FOREIGN_GUILD, FOREIGN_CHANNEL, FOREIGN_ROLE = (str(100_000_000_000_000_031 + n) for n in range(3))
NAMES = {
    BOT: "threadhand",
    ALICE: "alice",
    BOB: "bob",
    GUEST: "guest",
    OTHER_BOT: "monitor",
    STRANGER: "stranger",
}
TOKEN = base64.b64encode(BOT.encode()).decode().rstrip("=") + ".dummy.not-a-real-token"
INVITED_PERMISSIONS = 309237746752
TEXT, DIRECT, VOICE, THREAD, PRIVATE_THREAD, FORUM_TYPE = 0, 1, 2, 11, 12, 15
HAS_THREAD = 1 << 5  # among the flags of a message


class ApiError(Exception):
    def __init__(self, status, code, message):
        self.status, self.body = status, {"code": code, "message": message}


def iso(seconds=None):
    return datetime.fromtimestamp(seconds or time.time(), UTC).isoformat()


def user(user_id):
    return {
        "id": user_id,
        "username": NAMES.get(user_id, f"user{user_id[-4:]}"),
        "bot": user_id in (BOT, OTHER_BOT),
        "discriminator": "0",
        "avatar": None,
        "global_name": None,
    }


def _channel(channel_id, name, kind=TEXT):
    return {
        "id": channel_id,
        "guild_id": GUILD,
        "type": kind,
        "name": name,
        "position": 0,
        "permission_overwrites": [],
    }


class World:
    def __init__(self):
        self.url = ""
        self.roles = {BOT: [BOT_ROLE], ALICE: [], BOB: [GROUP], GUEST: [], OTHER_BOT: []}
        self.foreign_roles = {}  # as `roles`; empty until the bot is added there
        self.permissions = INVITED_PERMISSIONS
        self.mentionable = {GROUP}  # the roles that anyone may notify
        self.closed_dms = set()  # the people who take no DMs
        self.thread_members = {}  # of each private thread
        self.channels = {
            CHANNEL: _channel(CHANNEL, "dev"),
            OTHER_CHANNEL: _channel(OTHER_CHANNEL, "ops"),
            FORUM: _channel(FORUM, "help", FORUM_TYPE),
            DM: {"id": DM, "type": DIRECT, "recipients": [user(ALICE)]},
        }
        self.messages = {}
        self.order = defaultdict(list)  # channel id -> its message ids, as sorted numbers
        self.blobs = {}  # attachment id -> bytes
        self.signature = 1  # of the attachment URLs that still work
        self._issued = set()
        self._last_us = 0

    def snowflake(self, age=0.0):
        self._last_us = max(time.time_ns() // 1000, self._last_us + 1)
        moment = self._last_us - int(age * 1e6)
        while moment in self._issued:
            moment += 1
        self._issued.add(moment)
        return str(-(-((moment - EPOCH_US) << 22) // 1000))

    def channel(self, channel_id):
        if channel_id not in self.channels:
            raise ApiError(404, 10003, "Unknown Channel")
        return self.channels[channel_id]

    def message(self, channel_id, message_id):
        message = self.messages.get(message_id)
        if message is None or message["channel_id"] != channel_id:
            raise ApiError(404, 10008, "Unknown Message")
        return message

    def roles_in(self, guild_id):
        return self.foreign_roles if guild_id == FOREIGN_GUILD else self.roles

    def member(self, user_id, guild_id=GUILD):
        if user_id not in self.roles_in(guild_id):
            raise ApiError(404, 10007, "Unknown Member")
        return {
            "user": user(user_id),
            "roles": self.roles_in(guild_id)[user_id],
            "joined_at": iso(),
            "flags": 1 << 4 if user_id == GUEST else 0,
        }

    def bot_permissions(self, channel_id):
        """A thread has those of its channel."""
        channel = self.channel(channel_id)
        if channel["type"] == DIRECT:
            return p.ATTACH_FILES | p.MENTION_EVERYONE
        channel = self.channel(channel.get("parent_id", channel_id))
        guild = self.guilds()[channel["guild_id"]]
        return p.permissions_in(channel, guild, BOT, self.roles_in(guild["id"])[BOT])

    def dm_of(self, user_id):
        for channel in self.channels.values():
            if channel["type"] == DIRECT and channel["recipients"][0]["id"] == user_id:
                return channel
        channel = {"id": self.snowflake(), "type": DIRECT, "recipients": [user(user_id)]}
        return self.channels.setdefault(channel["id"], channel)

    def threads(self, *, archived):
        return [
            channel
            for channel in self.channels.values()
            if channel.get("thread_metadata", {}).get("archived") == archived
            and BOT in self.thread_members.get(channel["id"], [BOT])
        ]

    def guild(self):
        roles = [
            {"id": GUILD, "name": "@everyone", "permissions": str(p.VIEW | p.READ_HISTORY)},
            {
                "id": GROUP,
                "name": "oncall",
                "permissions": "0",
                "mentionable": GROUP in self.mentionable,
            },
            {
                "id": BOT_ROLE,
                "name": NAMES[BOT],
                "permissions": str(self.permissions),
                "managed": True,
                "tags": {"bot_id": BOT},
            },
        ]
        return {
            "id": GUILD,
            "name": "team",
            "unavailable": False,
            "owner_id": ALICE,
            "permissions": str(self.permissions),
            "member_count": len(self.roles),
            "roles": roles,
            "members": [self.member(BOT)],
            "channels": [
                channel
                for channel in self.channels.values()
                if channel["type"] in (TEXT, VOICE, FORUM_TYPE) and channel["guild_id"] == GUILD
            ],
            "threads": self.threads(archived=False),
        }

    def add_bot_to_foreign_guild(self):
        self.foreign_roles = {BOT: [], STRANGER: [FOREIGN_ROLE]}
        channel = _channel(FOREIGN_CHANNEL, "den") | {"guild_id": FOREIGN_GUILD}
        self.channels[FOREIGN_CHANNEL] = channel

    def guilds(self):
        """Those that the bot is in, by id."""
        guilds = {GUILD: self.guild()}
        if self.foreign_roles:
            guilds[FOREIGN_GUILD] = self.guild() | {
                "id": FOREIGN_GUILD,
                "name": "elsewhere",
                "owner_id": STRANGER,
                "roles": [
                    {
                        "id": FOREIGN_GUILD,
                        "name": "@everyone",
                        "permissions": str(INVITED_PERMISSIONS),
                    },
                    {"id": FOREIGN_ROLE, "name": "locals", "permissions": "0"},
                ],
                "members": [self.member(BOT, FOREIGN_GUILD)],
                "channels": [self.channels[FOREIGN_CHANNEL]],
                "threads": [],
            }
        return guilds

    def open_thread(self, parent, thread_id, name, owner):
        self.channels[thread_id] = {
            "id": thread_id,
            "type": THREAD,
            "guild_id": GUILD,
            "parent_id": parent,
            "owner_id": owner,
            "name": name,
            "message_count": 0,
            "member_count": 1,
            "thread_metadata": {
                "archived": False,
                "locked": False,
                "auto_archive_duration": 1440,
                "archive_timestamp": iso(),
            },
        }
        if thread_id in self.messages:
            self.messages[thread_id]["flags"] |= HAS_THREAD
        return self.channels[thread_id]

    def attachment(self, name, data, media_type):
        file = {"id": self.snowflake(), "filename": name, "size": len(data)}
        if not name.isascii():
            stem, _ = os.path.splitext(name)
            file |= {"filename": name.encode("ascii", "ignore").decode(), "title": stem}
        self.blobs[file["id"]] = data
        return file | ({"content_type": media_type} if media_type else {})

    def store(self, channel_id, author, content, message_id, **fields):
        channel = self.channel(channel_id)
        self.messages[message_id] = {
            "id": message_id,
            "type": 0,
            "channel_id": channel_id,
            "author": user(author),
            "content": content.strip(),
            "timestamp": iso(((int(message_id) >> 22) * 1000 + EPOCH_US) / 1e6),
            "edited_timestamp": None,
            "mention_everyone": False,
            "pinned": False,
            "tts": False,
            "flags": 0,
            "attachments": [],
            "embeds": [],
            "components": [],
        } | fields
        bisect.insort(self.order[channel_id], int(message_id))
        channel["last_message_id"] = str(self.order[channel_id][-1])
        return self.messages[message_id]

    def remove(self, message_id):
        message = self.messages.pop(message_id)
        self.order[message["channel_id"]].remove(int(message_id))
        return message

    def view(self, message, *, nested=False):
        """A message as the API gives it, with its file URLs signed now."""
        urls = {
            file["id"]: f"{self.url}/attachments/{file['id']}?hm={self.signature}"
            for file in message["attachments"]
        }
        shown = message | {
            "mentions": [user(u) for u in set(re.findall(r"<@!?(\d+)>", message["content"]))],
            "mention_roles": re.findall(r"<@&(\d+)>", message["content"]),
            "attachments": [
                file | {"url": urls[file["id"]], "proxy_url": urls[file["id"]]}
                for file in message["attachments"]
            ],
        }
        if message["type"] == 19 and not nested:
            replied = self.messages.get(message["message_reference"]["message_id"])
            shown["referenced_message"] = replied and self.view(replied, nested=True)
        return shown

    def event(self, message):
        """A message as the socket gives it."""
        shown, author = self.view(message), message["author"]["id"]
        if self.channels[message["channel_id"]]["type"] == DIRECT:
            return shown
        guild_id = shown["guild_id"] = self.channels[message["channel_id"]].get("guild_id", GUILD)
        if author in self.roles_in(guild_id):
            shown["member"] = self.member(author, guild_id)
        return shown
