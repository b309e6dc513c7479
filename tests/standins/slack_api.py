"""The Slack stand-in's Web API: a method here for each of Slack's, and the state behind them."""

import asyncio
import base64
import json
import re
import time
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict

from tests.standins import slack_rules as rules
from tests.standins.slack_rules import SlackError

TEAM, BOT_ID = "T0TEAM", "B0BOT"


def micros(ts):
    seconds, _, fraction = str(ts).partition(".")
    return int(seconds + fraction.ljust(6, "0")[:6])


def flag(args, name):
    return args.get(name) in (True, 1, "1", "true", "True")


def structured(args, name, error):
    value = args.get(name)
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        raise SlackError(error) from None


def cursor(position):
    return {"next_cursor": base64.b64encode(f"next:{position}".encode()).decode()}


def position(args):
    try:
        return int(base64.b64decode(args["cursor"]).removeprefix(b"next:"))
    except ValueError:
        raise SlackError("invalid_cursor") from None


class WebApi:
    alice, bob, guest, stranger = "U0ALICE", "U0BOB", "U0GUEST", "U0STRANGER"
    bot, other_bot, group = "U0BOT", "U0OTHERBOT", "S0GROUP"
    channel, other_channel, dm = "C0GENERAL", "C0OTHER", "D0ALICE"

    def __init__(self):
        self.url = ""
        self.scopes = set(rules.SCOPES)
        self.notes = []
        self.page_size = 999
        self.lookup_delay = 0.0
        self.read_back_delay = 0.0
        self.rejected_blocks = set()
        self.refusals = {}
        self.unfurls_edits = False
        self.holds_shares = False
        self._held_shares = []
        self.channels = {self.channel: "general", self.other_channel: "other", self.dm: ""}
        self.details = defaultdict(dict)
        self.channel_members, self.statuses, self.homes = {}, {}, {}
        self.members = {self.group: [self.bob]}
        self.users = {}
        self.add_user(self.alice, "alice")
        self.add_user(self.bob, "bob")
        self.add_user(self.guest, "guest", is_restricted=True)
        self.add_user(self.stranger, "stranger", team_id="T0ELSEWHERE")
        self.add_user(self.bot, "threadhand", is_bot=True)
        self.add_user(self.other_bot, "alerts", is_bot=True)
        self.messages = {}  # (channel, microseconds) -> message
        self._timelines = defaultdict(list)  # (channel, thread) -> sorted microseconds
        self._files = {}  # id -> (description, bytes)
        self._clock = 0

    def add_user(self, user, name, **fields):
        profile = {"display_name": name, "real_name": name.title()}
        self.users[user] = {"id": user, "team_id": TEAM, "name": name, "profile": profile, **fields}

    def changed(self, channel, message, before):
        """A message came (no `before`), went (no `message`) or was edited."""
        raise NotImplementedError

    def now(self):
        self._clock = max(self._clock + 1, time.time_ns() // 1000)
        return self._clock

    def store(self, channel, fields, thread="", at=None):
        at = at or self.now()
        while (channel, at) in self.messages:
            at += 1
        message = {"type": "message", "ts": f"{at // 10**6}.{at % 10**6:06}", **fields}
        if thread:
            message["thread_ts"] = thread
            if root := self.messages.get((channel, micros(thread))):
                if message.get("subtype") == "thread_broadcast":
                    message["root"] = dict(root)
                else:
                    message["parent_user_id"] = root.get("user")
                root["thread_ts"], root["reply_count"] = thread, root.get("reply_count", 0) + 1
                root["latest_reply"] = max(root.get("latest_reply", ""), message["ts"])
        self.messages[channel, at] = message
        insort(self._timelines[channel, thread], at)
        if message.get("subtype") == "thread_broadcast":
            insort(self._timelines[channel, ""], at)
        self.changed(channel, message, None)
        return message

    def rewrite(self, channel, ts, fields):
        before = self._message(channel, ts)
        self.messages[channel, micros(ts)] = message = {**before, **fields}
        self.changed(channel, message, before)
        return message

    def remove(self, channel, ts):
        message = self._message(channel, ts)
        if self._timelines[channel, ts]:
            gone = {"subtype": "tombstone", "user": "USLACKBOT", "blocks": [], "bot_id": None}
            self.rewrite(channel, ts, {**gone, "text": "This message was deleted."})
            return
        del self.messages[channel, micros(ts)]
        for thread in {"", message.get("thread_ts", "")}:
            line = self._timelines[channel, thread]
            del line[bisect_left(line, micros(ts)) : bisect_right(line, micros(ts))]
        self.changed(channel, None, message)

    def add_file(self, name, data, media_type):
        file_id = f"F{len(self._files):08}"
        file = {"id": file_id, "name": name, "title": name, "size": len(data), "mode": "hosted"}
        file |= {"mimetype": media_type or "", "url_private": f"{self.url}/files/{file_id}"}
        self._files[file_id] = (file, data)
        return file

    def _channel(self, args, name="channel"):
        if args.get(name) not in self.channels:
            raise SlackError("channel_not_found")
        return args[name]

    def _message(self, channel, ts, error="message_not_found"):
        message = self.messages.get((channel, micros(ts or 0)))
        if not message or message["ts"] != ts:  # a timestamp is a string: zeros matter
            raise SlackError(error)
        return message

    def _need(self, scope):
        if scope and scope not in self.scopes:
            raise SlackError("missing_scope", needed=scope, provided=",".join(sorted(self.scopes)))

    def _content(self, args):
        blocks = structured(args, "blocks", "invalid_blocks_format")
        if args.get("markdown_text"):
            if blocks or args.get("text"):
                raise SlackError("markdown_text_conflict")
            blocks = [{"type": "markdown", "text": args["markdown_text"]}]
        if not (blocks or args.get("text") or args.get("attachments")):
            raise SlackError("no_text")
        rules.check_blocks(blocks or [])
        if any(block["type"] in self.rejected_blocks for block in blocks or ()):
            raise SlackError("invalid_blocks")
        content = {"text": (args.get("text") or "")[:40_000], "blocks": blocks or []}
        metadata = structured(args, "metadata", "invalid_metadata_format")
        if metadata and re.fullmatch(r"[\w-]+", metadata.get("event_type", "")):
            content["metadata"] = metadata
        return content

    def _check_place(self, channel, args):
        thread = args.get("thread_ts")
        if rules.refuses(self.refusals.get(channel), thread):
            raise SlackError(self.refusals[channel])
        if thread:
            self._message(channel, thread, "cannot_reply_to_message")

    def _as_bot(self, channel, args, content):
        thread = args.get("thread_ts") or ""
        author = {"user": self.bot, "bot_id": BOT_ID, "bot_profile": {"name": "threadhand"}}
        return self.store(channel, author | content, thread)

    async def auth_test(self, args):
        who = {"user": "threadhand", "user_id": self.bot, "bot_id": BOT_ID}
        return {"url": self.url, "team": "Example", "team_id": TEAM, **who}

    async def chat_postMessage(self, args):
        """It takes a person's id for a channel, as few methods do."""
        is_to_person = args.get("channel") in self.users
        channel = self._dm_with(args["channel"]) if is_to_person else self._channel(args)
        self._check_place(channel, args)
        message = self._as_bot(channel, args, self._content(args))
        return {"channel": channel, "ts": message["ts"], "message": message}

    async def chat_postEphemeral(self, args):
        self._channel(args)
        if args.get("user") not in self.users:
            raise SlackError("user_not_in_channel")
        self.notes.append((args["user"], self._content(args)["text"]))
        return {"message_ts": f"{time.time():.6f}"}

    async def chat_update(self, args):
        channel = self._channel(args)
        before = self._message(channel, args.get("ts"))
        if before.get("user") != self.bot:
            raise SlackError("cant_update_message")
        if rules.length(args.get("text") or "") > 4000:
            raise SlackError("msg_too_long")
        edited = {"edited": {"user": self.bot, "ts": f"{time.time():.6f}"}}
        content = self._content(args)
        link = re.search(r"https?://[\w./-]+", json.dumps(content))
        if self.unfurls_edits and link:
            content["attachments"] = [{"from_url": link[0], "title": "A preview"}]
        message = self.rewrite(channel, args["ts"], content | edited)
        return {"channel": channel, "ts": args["ts"], "text": message["text"], "message": message}

    async def chat_delete(self, args):
        channel = self._channel(args)
        if self._message(channel, args.get("ts")).get("user") != self.bot:
            raise SlackError("cant_delete_message")
        self.remove(channel, args["ts"])
        return {"channel": channel, "ts": args["ts"]}

    async def chat_getPermalink(self, args):
        channel = self._channel(args)
        message = self._message(channel, args.get("message_ts"))
        link = f"https://example.slack.com/archives/{channel}/p{micros(message['ts'])}"
        if thread := message.get("thread_ts"):
            link += f"?thread_ts={thread}&cid={channel}"
        return {"channel": channel, "permalink": link}

    async def reactions_add(self, args):
        message = self._message(self._channel(args), args.get("timestamp"))
        if any(reaction["name"] == args["name"] for reaction in message.get("reactions", ())):
            raise SlackError("already_reacted")
        reaction = {"name": args["name"], "users": [self.bot], "count": 1}
        message["reactions"] = [*message.get("reactions", ()), reaction]
        return {}

    async def reactions_remove(self, args):
        message = self._message(self._channel(args), args.get("timestamp"))
        others = [r for r in message.get("reactions", ()) if r["name"] != args["name"]]
        if others == message.get("reactions", []):
            raise SlackError("no_reaction")
        message["reactions"] = others
        return {}

    async def conversations_history(self, args):
        return self._page(self._channel(args), "", args)

    async def conversations_replies(self, args):
        channel = self._channel(args)
        root = self._message(channel, args.get("ts"), "thread_not_found")
        page = self._page(channel, root["ts"], args)
        page["messages"].insert(0, self._as_read(root, args))  # on every page, whatever the range
        return page

    def _page(self, channel, thread, args):
        """A channel's newest first, a thread's oldest first."""
        self._need_for(channel, "history")
        if args.get("oldest") == "0.000000":
            raise SlackError("invalid_ts_oldest")
        line, edge = self._timelines[channel, thread], flag(args, "inclusive")
        bounds = {"oldest": 0, "latest": 2**62}
        for name in bounds:
            try:
                bounds[name] = micros(args.get(name) or 0) or bounds[name]
            except ValueError:
                raise SlackError(f"invalid_ts_{name}") from None
        low = bisect_right(line, bounds["oldest"] - edge)
        high = bisect_left(line, bounds["latest"] + edge)
        if self.read_back_delay:
            high = min(high, bisect_left(line, self.now() - self.read_back_delay * 10**6))
        if args.get("cursor") and thread:
            low = bisect_right(line, position(args))
        elif args.get("cursor"):
            high = bisect_left(line, position(args))
        size = min(int(args.get("limit") or (1000 if thread else 100)), self.page_size)
        if thread:
            chosen = line[low : min(high, low + size)]
        else:
            chosen = line[max(low, high - size) : high][::-1]
        more = high - low > size
        return {
            "messages": [self._as_read(self.messages[channel, at], args) for at in chosen],
            "has_more": more,
            **({"response_metadata": cursor(chosen[-1])} if more else {}),
        }

    def _as_read(self, message, args):
        if "metadata" not in message or flag(args, "include_all_metadata"):
            return message
        return {**message, "metadata": {"event_type": message["metadata"]["event_type"]}}

    def type_of(self, channel):
        details = self.details[channel]
        if channel.startswith("D"):
            return "im"
        if details.get("is_mpim"):
            return "mpim"
        return "private_channel" if details.get("is_private") else "public_channel"

    def _need_for(self, channel, use):
        self._need(f"{rules.CHANNEL_TYPES[self.type_of(channel)]}:{use}")

    def _describe(self, channel):
        if channel.startswith("D"):
            return {"id": channel, "is_im": True, "user": self.alice, **self.details[channel]}
        usual = {"name": self.channels[channel], "is_channel": True, "is_private": False}
        return {"id": channel, **usual, **self.details[channel]}

    def _listing(self, key, items, args):
        start = position(args) if args.get("cursor") else 0
        end = start + min(int(args.get("limit") or 100), self.page_size)
        more = cursor(end) if end < len(items) else {"next_cursor": ""}
        return {key: items[start:end], "response_metadata": more}

    def _dm_with(self, user):
        """Opens it, if there is none."""
        dm = "D" + user[1:]
        self.channels.setdefault(dm, "")
        self.details[dm]["user"] = user
        return dm

    async def conversations_info(self, args):
        self._need_for(channel := self._channel(args), "read")
        return {"channel": self._describe(channel)}

    async def conversations_members(self, args):
        self._need_for(channel := self._channel(args), "read")
        members = self.channel_members.get(channel, [self.alice, self.bob, self.bot])
        return self._listing("members", members, args)

    async def users_conversations(self, args):
        types = args.get("types", "public_channel").split(",")
        for each in types:
            self._need(f"{rules.CHANNEL_TYPES[each]}:read")
        listed = [self._describe(each) for each in self.channels if self.type_of(each) in types]
        return self._listing("channels", listed, args)

    async def users_list(self, args):
        ours = [user for user in self.users.values() if user["team_id"] == TEAM]
        return self._listing("members", ours, args)

    async def assistant_threads_setStatus(self, args):
        channel = self._channel(args, "channel_id")
        thread = self._message(channel, args.get("thread_ts"), "invalid_thread_ts")["ts"]
        self.statuses[channel, thread] = args["status"]
        return {}

    async def views_publish(self, args):
        view = structured(args, "view", "invalid_arguments")
        rules.check_home(view)
        self.homes[args["user_id"]] = view["blocks"]
        return {"view": view}

    async def users_info(self, args):
        if self.lookup_delay:
            await asyncio.sleep(self.lookup_delay)
        if args.get("user") not in self.users:
            raise SlackError("user_not_found")
        return {"user": self.users[args["user"]]}

    async def usergroups_list(self, args):
        groups = [
            {"id": group, "handle": "oncall"}
            | ({"users": users} if flag(args, "include_users") else {})
            for group, users in self.members.items()
        ]
        return {"usergroups": groups}

    async def files_info(self, args):
        if args.get("file") not in self._files:
            raise SlackError("file_not_found")
        file, _ = self._files[args["file"]]
        if file.get("mode") == "tombstone":
            raise SlackError("file_deleted")
        return {"file": file}

    async def files_delete(self, args):
        """A message that shared the file stays, with a tombstone in its place."""
        file, _ = self._files.get(args.get("file"), ({}, b""))
        if not file:
            raise SlackError("file_not_found")
        if file.get("mode") == "tombstone":
            raise SlackError("file_deleted")
        if file.get("user") != self.bot:
            raise SlackError("cant_delete_file")
        file.clear()
        file.update(id=args["file"], mode="tombstone")
        return {}

    async def files_list(self, args):
        """Lists only completed uploads, and says where each is shared but not in which message."""
        listed = [
            {name: value for name, value in file.items() if name != "shares"}
            for file, _ in self._files.values()
            if file.get("size")
            and args.get("user") in (None, file.get("user"))
            and file.get("created", 0) >= int(args.get("ts_from", 0))
        ]
        return {"files": listed[::-1][: int(args.get("count", 100))]}

    async def files_getUploadURLExternal(self, args):
        if not args.get("filename") or not int(args.get("length", 0)):
            raise SlackError("missing_argument")
        file = self.add_file(args["filename"], b"", "")
        file.update(user=self.bot, created=int(time.time()), shares={}, channels=[], ims=[])
        return {"file_id": file["id"], "upload_url": f"{self.url}/upload/{file['id']}"}

    async def files_completeUploadExternal(self, args):
        """With no channel, the file stays private. Only `channels` takes a person's id."""
        name = "channels" if args.get("channels") else "channel_id"
        channel = args.get(name)
        is_to_person = name == "channels" and channel in self.users
        if channel and not is_to_person:
            self._check_place(self._channel(args, name), args)
        content = {"text": args.get("initial_comment", "")}
        if args.get("blocks") and not content["text"]:
            content |= self._content(args)
        shared = []
        for wanted in structured(args, "files", "invalid_arguments"):
            file, data = self._files.get(wanted["id"], ({}, b""))
            if not data or file["size"]:  # not uploaded, or completed before
                raise SlackError("file_not_found")
            file.update(size=len(data), title=wanted.get("title", file["name"]))
            shared.append(file)
        if is_to_person:
            channel = self._dm_with(channel)
        if channel:
            self._held_shares.append((channel, args, content | {"files": shared}))
        if not self.holds_shares:
            self.share_uploads()
        return {"files": [{"id": file["id"], "title": file["title"]} for file in shared]}

    def share_uploads(self):
        """Slack shares a file only once it has scanned it, which is after its answer."""
        while self._held_shares:
            channel, args, content = self._held_shares.pop(0)
            message = self._as_bot(channel, args, content)
            kind, listed_in = ("private", "ims") if channel[0] == "D" else ("public", "channels")
            for file in content["files"]:
                file["shares"] = {kind: {channel: [{"ts": message["ts"]}]}}
                file[listed_in] = [channel]
