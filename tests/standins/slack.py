"""A loopback Slack: the Web API, Socket Mode, and people to drive them."""

import asyncio
import itertools
import json
import math
import re
import time
from collections import Counter, defaultdict, deque
from contextlib import suppress

from aiohttp import WSMsgType, web

from tests.standins import slack_rules as rules
from tests.standins.chat import FakeChat, Seen
from tests.standins.slack_api import TEAM, WebApi, micros
from tests.standins.slack_rules import SlackError

BOT_TOKEN, APP_TOKEN = "xoxb-standin", "xapp-standin"
POSTS = ("chat.postMessage", "files.completeUploadExternal")


class Socket:
    def __init__(self, ws, transport):
        self.ws, self.transport = ws, transport
        self.deaf = False
        self.outbox = asyncio.Queue()

    async def write(self):
        with suppress(ConnectionError):
            while True:
                frame = await self.outbox.get()
                if not self.deaf:
                    await self.ws.send_str(frame)


class FakeSlack(WebApi, FakeChat):
    """Beyond `FakeChat`, whose `calls` are (method, arguments) here:

    `duplicates`       a mention also comes as `app_mention`, edited or not, and with an unfurl
    `retry_delays`     seconds from each unacknowledged delivery to the next
    `sent`, `acked`    message id -> `time.monotonic()` of its first delivery and acknowledgement
    `unacked`          the events that Slack still waits for; `unacked_clicks` likewise
    `lookup_delay`     stalls users.info; `read_back_delay` keeps new messages out of history
    `post_burst`       how many posts a channel takes at once under `limits`
    `errors`           method -> error codes, consumed one per call
    `refusals`         channel -> the code, such as `is_archived`, that posts and uploads get there
    `unfurls_edits`    an edited message that holds a link gets a preview
    `holds_shares`     a completed upload shows in its channel only on `share_uploads()`
    `details`          channel -> more fields of conversations.info, such as `is_private`
    `channel_members`  channel -> who is in it, if not alice, bob and the bot
    `statuses`         (channel, thread) -> its thinking status; `homes`: user -> their App Home
    `events`           those that the app subscribes to
    `scopes`, `page_size`, `rejected_blocks` (block types), `users`, `channels`, `stranger`
    """

    def __init__(self):
        super().__init__()
        self.faults, self.retry_after, self.on_post = [], 1, None
        self.limits, self.throttled = False, 0
        self.post_burst = rules.POST_BURST
        self.calls, self.errors = [], defaultdict(list)
        self.duplicates = False
        self.events = set(rules.EVENTS)
        self.retry_delays = (3.0, 60.0, 300.0)
        self.sent, self.acked, self.unacked = {}, {}, {}
        self.unacked_clicks = set()
        self.sockets, self.pings = [], 0
        self.revoked = False
        self._ids = itertools.count(1)
        self._tickets = set()
        self._timers = {}
        self._posts = {}
        self._edits = Counter()
        self._buttons = {}  # (message id, edits) -> its buttons then
        self._recent = defaultdict(deque)
        self._allowance = {}

    async def __aenter__(self):
        app = web.Application(client_max_size=2**27)
        app.router.add_route("*", "/api/{method}", self._call)
        app.router.add_get("/socket/{ticket}", self._socket)
        app.router.add_get("/files/{id}", self._download)
        app.router.add_post("/upload/{id}", self._upload)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.env = {
            "SLACK_BOT_TOKEN": BOT_TOKEN,
            "SLACK_APP_TOKEN": APP_TOKEN,
            "SLACK_API_URL": f"{self.url}/api/",
        }
        return self

    async def __aexit__(self, *exc):
        await self.drop()
        await self._runner.cleanup()
        for timer in self._timers.values():
            timer.cancel()

    # What people do

    @property
    def connected(self):
        return any(not socket.deaf for socket in self.sockets)

    async def say(
        self, text, *, user=None, channel=None, thread="", mention=True, files=(), age=0.0
    ):
        fields = {"user": user or self.alice, "team": TEAM, **self._typed(text, mention)}
        if user == self.other_bot:
            fields |= {"bot_id": "B0OTHER", "bot_profile": {"name": "alerts"}}
        if files:
            fields |= {"subtype": "file_share", "files": [self.add_file(*file) for file in files]}
        return await self.say_raw(fields, channel=channel, thread=thread, age=age)

    async def say_raw(self, fields, *, channel=None, thread="", age=0.0):
        """Post a message given in Slack's own form."""
        channel = channel or self.channel
        at = self.now() - int(age * 10**6)
        seen = self._seen(channel, self.store(channel, fields, thread, at))
        await asyncio.sleep(0)
        return seen

    async def alert(self, text):
        block = {"type": "section", "text": {"type": "mrkdwn", "text": rules.escape(text)}}
        author = {"user": self.other_bot, "bot_id": "B0OTHER", "bot_profile": {"name": "alerts"}}
        return await self.say_raw({**author, "text": "", "blocks": [block]})

    async def edit(self, seen, text):
        """The bot's mention stays, if there was one."""
        before = self._message(seen.channel, seen.id)
        fields = self._typed(text, before["text"].startswith(f"<@{self.bot}>"))
        edited = {"user": before["user"], "ts": f"{time.time():.6f}"}
        self.rewrite(seen.channel, seen.id, {**fields, "edited": edited})

    async def invite_by_mention(self, text, *, thread=""):
        """Alice mentions the bot where it is not a member, and then has Slack add it."""
        subscribed, self.events = self.events, set()
        seen = await self.say(text, thread=thread)
        self.events = subscribed
        joined = {"subtype": "channel_join", "user": self.bot, "inviter": self.alice}
        self.store(self.channel, {**joined, "text": f"<@{self.bot}> has joined the channel"})
        self._emit_mention(self.channel, self._message(self.channel, seen.id))
        return seen

    def open_home(self, user, tab="home"):
        dm = self._dm_with(user)
        self.emit({"type": "app_home_opened", "user": user, "channel": dm, "tab": tab})

    def ask_for_refresh(self):
        """Returns the socket, which works on until `socket.ws.close()`."""
        self.sockets[0].outbox.put_nowait('{"type": "disconnect", "reason": "refresh_requested"}')
        return self.sockets[0]

    async def delete(self, seen):
        self.remove(seen.channel, seen.id)

    async def click(self, seen, label, *, user=None):
        button = self._buttons[seen.id, seen.edits][seen.buttons.index(label)]
        thread = {"thread_ts": seen.thread} if seen.thread else {}
        payload = {
            "type": "block_actions",
            "team": {"id": TEAM},
            "user": {"id": user or self.alice, "team_id": TEAM},
            "channel": {"id": seen.channel},
            "container": {"type": "message", "message_ts": seen.id, "channel_id": seen.channel},
            "message": {"type": "message", "user": self.bot, "ts": seen.id, **thread},
            "actions": [{**button, "block_id": "b", "action_ts": f"{time.time():.6f}"}],
        }
        # Slack never sends a click twice.
        envelope_id = f"e{next(self._ids)}"
        self.unacked_clicks.add(envelope_id)
        self.send({"type": "interactive", "envelope_id": envelope_id, "payload": payload})

    def posts(self):
        return [self._copy(seen) for seen in self._posts.values()]

    def look(self, seen):
        message = self.messages.get((seen.channel, micros(seen.id)))
        return message and self._seen(seen.channel, message)

    def link_to_thread(self, root):
        query = f"thread_ts={root.id}&cid={self.channel}"
        return f"https://example.slack.com/archives/{self.channel}/p{micros(root.id)}?{query}"

    def link_in_dm(self, message):
        return f"https://example.slack.com/archives/{self.dm}/p{micros(message.id)}"

    async def drop(self):
        sockets, self.sockets = self.sockets, []
        for socket in sockets:
            socket.transport.abort()

    def go_deaf(self):
        for socket in self.sockets:
            socket.deaf = True

    async def revoke(self):
        self.revoked = True
        await self.drop()

    def remove_channel(self, channel):
        del self.channels[channel]

    def _typed(self, text, mention):
        """As a client sends it. `<@U1>` and `<#C1>` in the text stand for picked mentions."""
        text = f"<@{self.bot}> {text}".rstrip(" ") if mention else text
        elements, encoded = [], ""
        for number, part in enumerate(re.split(r"(<@U\w+>|<#C\w+>)", text)):
            encoded += part if number % 2 else rules.escape(part)
            if number % 2:
                kind = "user" if part[1] == "@" else "channel"
                elements.append({"type": kind, f"{kind}_id": part[2:-1]})
            elif part:
                elements.append({"type": "text", "text": part})
        section = {"type": "rich_text_section", "elements": elements}
        return {"text": encoded, "blocks": [{"type": "rich_text", "elements": [section]}]}

    def _seen(self, channel, message):
        blocks, ts = message.get("blocks") or [], message["ts"]
        return Seen(
            id=ts,
            channel=channel,
            thread="" if message.get("thread_ts", ts) == ts else message["thread_ts"],
            text="\n".join(text["text"] for text in rules.texts(blocks)) or message.get("text", ""),
            buttons=[button["text"]["text"] for button in rules.buttons(blocks)],
            files={
                file["name"]: self._files[file["id"]][1]
                for file in message.get("files", ())
                if "name" in file and file["id"] in self._files
            },
            reactions=[reaction["name"] for reaction in message.get("reactions", ())],
            pinged=rules.pinged(message),
            edits=self._edits[ts],
        )

    def _copy(self, seen):
        lists = [*seen.buttons], {**seen.files}, [*seen.reactions], [*seen.pinged]
        return Seen(seen.id, seen.channel, seen.thread, seen.text, *lists, seen.edits)

    # Events

    def changed(self, channel, message, before):
        ts = (message or before)["ts"]
        if message and before:
            self._edits[ts] += 1
        if message and message.get("user") == self.bot and "inviter" not in message:
            self._posts[ts] = seen = self._seen(channel, message)
            if seen.buttons:
                self._buttons[ts, seen.edits] = rules.buttons(message["blocks"])
        else:
            self._posts.pop(ts, None)

        word = rules.CHANNEL_TYPES[self.type_of(channel)]
        if f"message.{word}" not in self.events:
            return
        where = {"channel": channel, "channel_type": word.removesuffix("s")}
        hidden = {"type": "message", "hidden": True, "ts": f"{time.time():.6f}", **where}
        if not message:
            gone = {"subtype": "message_deleted", "deleted_ts": ts, "previous_message": before}
            self.emit(hidden | gone)
            return
        hidden |= {"subtype": "message_changed", "previous_message": before or message}
        if before:
            self.emit({**hidden, "message": message})
            if self.duplicates and f"<@{self.bot}>" in message.get("text", ""):
                self._emit_mention(channel, message)
            return
        self.emit({**message, **where, "event_ts": ts}, ts)
        if self.duplicates and f"<@{self.bot}>" in message.get("text", ""):
            self._emit_mention(channel, message)
            preview = {"from_url": "https://example.com/", "title": "Example"}
            self.emit({**hidden, "message": {**message, "attachments": [preview]}})

    def _emit_mention(self, channel, message):
        self.emit({**message, "type": "app_mention", "channel": channel, "event_ts": message["ts"]})

    def emit(self, event, message_id=""):
        """Deliver an event until it is acknowledged, even if no socket is open at first."""
        if event.get("type") in rules.EVENTS - self.events:
            return
        number = next(self._ids)
        payload = {
            "type": "event_callback",
            "team_id": TEAM,
            "api_app_id": "A0APP",
            "event_id": f"Ev{number}",
            "event_time": int(time.time()),
            "authorizations": [{"team_id": TEAM, "user_id": self.bot, "is_bot": True}],
            "event": dict(event),
        }
        self.unacked[number] = (payload, message_id)
        self._deliver(number, 0)

    def _deliver(self, number, attempt):
        payload, message_id = self.unacked[number]
        envelope = {"type": "events_api", "envelope_id": f"{number}-{attempt}", "payload": payload}
        retry = {"retry_attempt": attempt, "retry_reason": "timeout" if attempt else ""}
        if self.send(envelope | retry | {"accepts_response_payload": False}) and message_id:
            self.sent.setdefault(message_id, time.monotonic())
        if attempt < len(self.retry_delays):
            self._timers[number] = asyncio.get_running_loop().call_later(
                self.retry_delays[attempt], self._deliver, number, attempt + 1
            )

    def send(self, frame):
        """Each frame goes to just one of the app's sockets."""
        if self.sockets:
            self.sockets.append(socket := self.sockets.pop(0))
            socket.outbox.put_nowait(json.dumps(frame))
        return bool(self.sockets)

    def _acknowledge(self, envelope_id):
        self.unacked_clicks.discard(envelope_id)
        number = envelope_id.partition("-")[0]
        if number.isdigit() and (event := self.unacked.pop(int(number), None)):
            if timer := self._timers.pop(int(number), None):
                timer.cancel()
            if event[1]:
                self.acked[event[1]] = time.monotonic()

    async def _socket(self, request):
        if self.revoked or request.match_info["ticket"] not in self._tickets:
            raise web.HTTPUnauthorized
        self._tickets.remove(request.match_info["ticket"])
        ws = web.WebSocketResponse(autoping=False, compress=False)
        await ws.prepare(request)
        socket = Socket(ws, request.transport)
        self.sockets.append(socket)
        hello = {"type": "hello", "num_connections": len(self.sockets)}
        socket.outbox.put_nowait(json.dumps(hello))
        writer = asyncio.create_task(socket.write())
        try:
            with suppress(ConnectionError):
                async for frame in ws:
                    if frame.type is WSMsgType.PING and not socket.deaf:
                        self.pings += 1
                        await ws.pong(frame.data)
                    elif frame.type is WSMsgType.TEXT and not socket.deaf:
                        self._acknowledge(json.loads(frame.data).get("envelope_id", ""))
        finally:
            if socket in self.sockets:
                self.sockets.remove(socket)
            writer.cancel()
            await asyncio.wait([writer])
        return ws

    # HTTP

    async def apps_connections_open(self, args):
        self._tickets.add(ticket := str(next(self._ids)))
        return {"url": f"{self.url.replace('http', 'ws')}/socket/{ticket}"}

    async def _call(self, request):
        method, args = request.match_info["method"], dict(request.query)
        try:
            is_json = request.content_type == "application/json" and request.can_read_body
            args |= await request.json() if is_json else await request.post()
        except ConnectionError:  # the bot was killed in mid-request
            return web.Response(status=400)
        self.calls.append((method, args))
        fault = self.faults.pop(0) if method in POSTS and self.faults else None
        try:
            self._admit(method, request.headers.get("Authorization", ""))
            if wait := self.retry_after if fault == "rate_limit" else self._wait(method, args):
                self.throttled += 1
                body = {"ok": False, "error": "ratelimited"}
                return web.json_response(body, status=429, headers={"Retry-After": f"{wait:g}"})
            if fault == "server_error":
                return web.Response(status=503, text="upstream error")
            body = {"ok": True, **await getattr(self, method.replace(".", "_"))(args)}
        except SlackError as error:
            return web.json_response(error.body)
        if method in POSTS and self.on_post:
            await self.on_post(self._copy(next(reversed(self._posts.values()))))
        if fault == "commit_then_5xx":
            return web.json_response({"ok": False, "error": "internal_error"}, status=500)
        if fault == "commit_then_drop" and request.transport:
            request.transport.abort()
        return web.json_response(body, headers={"x-oauth-scopes": ",".join(self.scopes)})

    def _admit(self, method, authorization):
        if method not in rules.METHODS:
            raise SlackError("unknown_method")
        token = authorization.removeprefix("Bearer ")
        if token not in (BOT_TOKEN, APP_TOKEN):
            raise SlackError("invalid_auth" if token else "not_authed")
        if self.revoked:
            raise SlackError("token_revoked")
        if (token == APP_TOKEN) != (method == "apps.connections.open"):
            raise SlackError("not_allowed_token_type")
        self._need(rules.METHODS[method][0])
        if self.errors[method]:
            raise SlackError(self.errors[method].pop(0))

    def _wait(self, method, args):
        """The seconds until this call would be within its limit."""
        if not self.limits:
            return 0
        now = time.monotonic()
        if method == "chat.postMessage":
            left, then = self._allowance.get(args.get("channel"), (self.post_burst, now))
            left = min(self.post_burst, left + now - then)
            self._allowance[args.get("channel")] = (left - (left >= 1), now)
            return int(left < 1)
        recent = self._recent[method]
        while recent and recent[0] <= now - 60:
            recent.popleft()
        if len(recent) >= rules.METHODS[method][1]:
            return math.ceil(recent[0] + 60 - now)
        recent.append(now)
        return 0

    async def _download(self, request):
        signed_in = request.headers.get("Authorization") == f"Bearer {BOT_TOKEN}"
        if not signed_in or self.revoked or "files:read" not in self.scopes:
            return web.Response(text="<!DOCTYPE html><h1>Sign in</h1>", content_type="text/html")
        if request.match_info["id"] not in self._files:
            raise web.HTTPNotFound
        file, data = self._files[request.match_info["id"]]
        media_type = file["mimetype"] or "application/octet-stream"
        return web.Response(body=data, headers={"Content-Type": media_type})

    async def _upload(self, request):
        file, _ = self._files[request.match_info["id"]]
        self._files[file["id"]] = (file, data := await request.read())
        return web.Response(text=f"OK - {len(data)}")
