"""The Discord stand-in's REST API. An unknown route answers 501."""

import bisect
import json
import re
import time
from collections import deque
from dataclasses import dataclass

from aiohttp import web

from tests.standins import discord_permissions as p
from tests.standins import discord_world as w
from tests.standins.discord_commands import stored
from tests.standins.discord_world import BOT, ApiError

API = "/api/v10"
EPHEMERAL = 1 << 6
GLOBAL_PER_SECOND = 50
# Requests and seconds, per channel. Discord publishes none of these; they are the commonly seen.
BUCKETS = {"create_message": (5, 5.0), "edit_message": (5, 5.0), "react": (1, 0.25)}
OTHER_BUCKET = (5, 1.0)
MESSAGE = "/channels/{channel}/messages/{message}"
ROUTES = {
    "me": "GET /users/@me",
    "guilds": "GET /users/@me/guilds",
    "open_dm": "POST /users/@me/channels",
    "user": "GET /users/{user}",
    "application": "GET /oauth2/applications/@me",
    "commands": "GET /applications/{application}/commands",
    "set_commands": "PUT /applications/{application}/commands",
    "guild": "GET /guilds/{guild}",
    "guild_channels": "GET /guilds/{guild}/channels",
    "member": "GET /guilds/{guild}/members/{user}",
    "active_threads": "GET /guilds/{guild}/threads/active",
    "channel": "GET /channels/{channel}",
    "edit_channel": "PATCH /channels/{channel}",
    "archived_threads": "GET /channels/{channel}/threads/archived/public",
    "private_threads": "GET /channels/{channel}/users/@me/threads/archived/private",
    "thread_member": "GET /channels/{channel}/thread-members/{user}",
    "typing": "POST /channels/{channel}/typing",
    "history": "GET /channels/{channel}/messages",
    "create_message": "POST /channels/{channel}/messages",
    "message": f"GET {MESSAGE}",
    "edit_message": f"PATCH {MESSAGE}",
    "delete_message": f"DELETE {MESSAGE}",
    "create_thread": f"POST {MESSAGE}/threads",
    "react": f"PUT {MESSAGE}/reactions/{{emoji}}/@me",
    "callback": "POST /interactions/{interaction}/{token}/callback",
    "follow_up": "POST /webhooks/{application}/{token}",
    "edit_response": "PATCH /webhooks/{application}/{token}/messages/@original",
}


@dataclass(frozen=True)
class Call:
    name: str  # a key of ROUTES
    method: str
    path: str
    body: object


def respond(data, status=200, **headers):
    if data is None:
        return web.Response(status=204, headers=headers)
    # discord.py parses the body only if the type has no charset.
    headers["Content-Type"] = "application/json"
    return web.Response(body=json.dumps(data).encode(), status=status, headers=headers)


def rate_limited(seconds, is_global=False):
    body = {"message": "You are being rate limited.", "retry_after": seconds, "global": is_global}
    # Without Via, discord.py takes a 429 for a ban by Cloudflare.
    return respond(body, 429, Via="1.1 google", **{"Retry-After": str(int(seconds + 0.999))})


def pinged(body, mentionable):
    """Whom a message notifies, by its `allowed_mentions` and the roles that can be mentioned."""
    allowed = body.get("allowed_mentions") or {"parse": ["users", "roles", "everyone"]}
    text, parse = body.get("content") or "", allowed.get("parse", ())
    found = re.findall(r"@(everyone|here)", text) if "everyone" in parse else []
    for kind, pattern in (("users", r"<@!?(\d+)>"), ("roles", r"<@&(\d+)>")):
        named = [str(one) for one in allowed.get(kind, ())]
        mentioned = [one for one in re.findall(pattern, text) if kind in parse or one in named]
        found += [one for one in mentioned if kind == "users" or one in mentionable]
    return list(dict.fromkeys(found))


def check(body):
    buttons = [button for row in body.get("components") or () for button in row["components"]]
    allowed = body.get("allowed_mentions") or {}
    ids = [button["custom_id"] for button in buttons]
    if (
        len((body.get("content") or "").encode("utf-16-le")) > 2 * 2000
        or len(str(body.get("nonce", ""))) > 25
        or len(body.get("components") or ()) > 5
        or any(len(row["components"]) > 5 for row in body.get("components") or ())
        or any(len(b["custom_id"]) > 100 or not 0 < len(b["label"]) <= 80 for b in buttons)
        or any(len(allowed.get(kind, ())) > 100 for kind in ("users", "roles"))
        or len(set(ids)) < len(ids)
    ):
        raise ApiError(400, 50035, "Invalid Form Body")


class Api:
    def __init__(self, chat):
        self.chat, self.world, self.gateway = chat, chat.world, chat.gateway
        self.interactions = {}  # by token
        self._nonces = {}
        self._buckets = {}
        self._recent = deque(maxlen=GLOBAL_PER_SECOND)

    def routes(self):
        for name, route in ROUTES.items():
            method, path = route.split()
            yield web.route(method, API + path, self._handle, name=name)
        yield web.get("/attachments/{file}", self._download)
        yield web.route("*", "/{rest:.*}", self._not_modelled)

    async def _not_modelled(self, request):
        return respond({"code": 0, "message": f"not modelled: {request.path}"}, 501)

    async def _download(self, request):
        blob = self.world.blobs.get(request.match_info["file"])
        if blob is None or request.query.get("hm") != str(self.world.signature):
            return web.Response(status=404, text="This content is no longer available.")
        return web.Response(body=blob)

    async def _handle(self, request):
        name, ids = request.match_info.route.name, request.match_info
        try:
            body, uploads = await self._read(request)
        except ConnectionError:
            return web.Response(status=400)  # the bot died while sending
        self.chat.calls.append(Call(name, request.method, request.path.removeprefix(API), body))
        headers = {}
        try:
            if "token" not in ids:
                if request.headers.get("Authorization") != f"Bot {self.gateway.token}":
                    raise ApiError(401, 0, "401: Unauthorized")
                if self.chat.limits and (refusal := self._limit(name, ids, headers)) is not None:
                    self.chat.throttled += 1
                    return refusal
            if name in self.chat.refuse:
                raise ApiError(403, self.chat.refuse[name], "Missing Access")
            if "channel" in ids:
                self._check_access(ids["channel"])
            if name == "create_message":
                return await self._post(request, body, uploads, headers)
            if name in ("follow_up", "edit_response"):
                return self._post_by_token(request, getattr(self, name), body, uploads)
            return respond(getattr(self, name)(body or request.query, **ids), **headers)
        except ApiError as error:
            return respond(error.body, error.status, **headers)

    async def _read(self, request):
        if request.content_type != "multipart/form-data":
            return (await request.json() if request.can_read_body else None), []
        body, uploads = {}, []
        async for part in await request.multipart():
            if part.name == "payload_json":
                body = json.loads(await part.read())
            else:
                uploads.append((part.filename, bytes(await part.read()), ""))
        return body, uploads

    def _limit(self, name, ids, headers):
        now = time.monotonic()
        if len(self._recent) == GLOBAL_PER_SECOND and now - self._recent[0] < 1:
            return rate_limited(self._recent[0] + 1 - now, is_global=True)
        self._recent.append(now)
        limit, seconds = BUCKETS.get(name, OTHER_BUCKET)
        bucket = name, ids.get("channel")
        used, reset = self._buckets.get(bucket, (0, 0.0))
        if now >= reset:
            used, reset = 0, now + seconds
        if used == limit:
            return rate_limited(reset - now)
        self._buckets[bucket] = used + 1, reset
        headers["X-RateLimit-Bucket"] = name
        headers["X-RateLimit-Limit"] = str(limit)
        headers["X-RateLimit-Remaining"] = str(limit - used - 1)
        headers["X-RateLimit-Reset-After"] = f"{reset - now + 0.001:.3f}"
        return None

    async def _post(self, request, body, uploads, headers):
        chat, channel = self.chat, request.match_info["channel"]
        self._check_post(channel, body, uploads)
        fault = chat.faults.pop(0) if chat.faults else None
        if fault == "rate_limit":
            return rate_limited(chat.retry_after)
        if fault == "server_error":
            return web.Response(status=500)
        nonce = body.get("nonce")
        when, first = self._nonces.get(nonce, (None, None))
        if first and body.get("enforce_nonce") and time.monotonic() - when < chat.nonce_window:
            message = self.world.message(channel, first)
        else:
            fields = {}
            replied = str((body.get("message_reference") or {}).get("message_id"))
            if self.world.messages.get(replied, {}).get("channel_id") == channel:
                reference = {"message_id": replied, "channel_id": channel}
                fields = {"type": 19, "message_reference": reference}
            message = self._publish(channel, body, files=uploads, **fields)
            self._nonces[nonce] = time.monotonic(), message["id"]
            if chat.on_post:
                await chat.on_post(chat.seen(message))
        if fault == "commit_then_5xx":
            return web.Response(status=502)
        if fault == "commit_then_drop" and request.transport:
            request.transport.abort()
        return respond(self.world.view(message) | {"nonce": nonce}, **headers)

    def _post_by_token(self, request, post, body, uploads):
        fault = self.chat.faults.pop(0) if self.chat.faults else None
        if fault == "rate_limit":
            return rate_limited(self.chat.retry_after)
        if fault == "server_error":
            return web.Response(status=500)
        message = post(body, uploads, request.match_info["token"])
        if fault == "commit_then_5xx":
            return web.Response(status=502)
        if fault == "commit_then_drop" and request.transport:
            request.transport.abort()
        return respond(self.world.view(message))

    def _check_access(self, channel_id):
        if self.world.channel(channel_id)["type"] == w.DIRECT:
            return
        is_member = BOT in self.world.thread_members.get(channel_id, [BOT])
        if not is_member or not self.world.bot_permissions(channel_id) & p.VIEW:
            raise ApiError(403, 50001, "Missing Access")

    def _require(self, channel_id, permission):
        if not self.world.bot_permissions(channel_id) & permission:
            raise ApiError(403, 50013, "Missing Permissions")

    def _check_post(self, channel_id, body, uploads):
        check(body)
        channel = self.world.channel(channel_id)
        if channel["type"] == w.FORUM_TYPE:
            raise ApiError(400, 50008, "Cannot send messages in a non-text channel")
        is_locked = channel.get("thread_metadata", {}).get("locked")
        if is_locked and not self.world.bot_permissions(channel_id) & p.MANAGE_THREADS:
            raise ApiError(403, 160005, "Thread is locked")
        if not ((body.get("content") or "").strip() or body.get("components") or uploads):
            raise ApiError(400, 50006, "Cannot send an empty message")
        if channel["type"] != w.DIRECT:
            self._require(channel_id, p.SEND_IN_THREADS if "parent_id" in channel else p.SEND)
        elif channel["recipients"][0]["id"] in self.world.closed_dms:
            raise ApiError(403, 50007, "Cannot send messages to this user")
        if uploads:
            self._require(channel_id, p.ATTACH_FILES)
        if any(len(data) > self.chat.max_upload for _, data, _ in uploads):
            raise ApiError(413, 40005, "Request entity too large")

    def _publish(self, channel, body, **fields):
        text = body.get("content") or ""
        if self.chat.strips_invisible:
            text = "".join(char for char in text if char.isprintable() or char == "\n")
        fields |= {"components": body.get("components") or [], "flags": body.get("flags") or 0}
        message = self.chat.publish(channel, BOT, text, **fields)
        self.chat.pings[message["id"]] = pinged(body, self.world.mentionable)
        return message

    def _changeable(self, channel, message):
        found = self.world.message(channel, message)
        if self.world.channel(channel).get("thread_metadata", {}).get("archived"):
            raise ApiError(400, 50083, "Thread is archived")
        return found

    # One method for each of ROUTES, given the body or else the query.

    def me(self, _):
        return w.user(BOT)

    def guilds(self, _):
        shown = ("id", "name", "permissions")
        return [{key: guild[key] for key in shown} for guild in self.world.guilds().values()]

    def open_dm(self, body):
        if str(body["recipient_id"]) not in self.world.roles:
            raise ApiError(400, 50033, "Invalid Recipient(s)")
        return self.world.dm_of(str(body["recipient_id"]))

    def user(self, _, user):
        if user not in w.NAMES and user not in self.world.roles:
            raise ApiError(404, 10013, "Unknown User")
        return w.user(user)

    def application(self, _):
        return {
            "id": BOT,
            "name": w.NAMES[BOT],
            "description": "",
            "icon": None,
            "bot_public": self.chat.is_public,
            "bot_require_code_grant": False,
            "owner": w.user(w.ALICE),
            "verify_key": "",
            "flags": 1 << 19 if self.gateway.content_intent else 0,
        }

    def commands(self, _, application):
        return self.chat.commands

    def set_commands(self, body, application):
        self.chat.commands = [stored(each) | {"id": self.world.snowflake()} for each in body]
        return self.chat.commands

    def guild(self, _, guild):
        return self.world.guilds()[guild] | {"members": [], "channels": [], "threads": []}

    def guild_channels(self, _, guild):
        return self.world.guild()["channels"]

    def member(self, _, guild, user):
        return self.world.member(user, guild)

    def active_threads(self, _, guild):
        return {"threads": self.world.threads(archived=False), "members": []}

    def channel(self, _, channel):
        return self.world.channel(channel)

    def edit_channel(self, body, channel):
        if self.world.channel(channel)["thread_metadata"]["locked"]:
            raise ApiError(403, 160005, "Thread is locked")
        self.chat.archive(channel, archived=body["archived"])
        return self.world.channel(channel)

    def archived_threads(self, query, channel):
        def when(thread):
            return thread["thread_metadata"]["archive_timestamp"]

        before, limit = query.get("before", "9"), int(query.get("limit", 50))
        threads = self.world.threads(archived=True)
        found = [
            t
            for t in threads
            if t["parent_id"] == channel and when(t) < before and t["type"] == w.THREAD
        ]
        found.sort(key=when, reverse=True)
        return {"threads": found[:limit], "members": [], "has_more": len(found) > limit}

    def private_threads(self, _, channel):
        return {"threads": [], "members": [], "has_more": False}

    def thread_member(self, _, channel, user):
        if user not in self.world.thread_members.get(channel, ()):
            raise ApiError(404, 10007, "Unknown Member")
        return {"id": channel, "user_id": user, "join_timestamp": w.iso(), "flags": 0}

    def typing(self, _, channel):
        pass

    def history(self, query, channel):
        ids, limit = self.world.order[channel], int(query.get("limit", 50))
        if not 1 <= limit <= 100:
            raise ApiError(400, 50035, "Invalid Form Body")
        is_direct = self.world.channel(channel)["type"] == w.DIRECT
        if not is_direct and not self.world.bot_permissions(channel) & p.READ_HISTORY:
            return []
        if "after" in query:
            start = bisect.bisect_right(ids, int(query["after"]))
            page = ids[start : start + limit]
        else:
            end = bisect.bisect_left(ids, int(query.get("before", 2**64)))
            page = ids[max(0, end - limit) : end]
        return [self.world.view(self.world.messages[str(one)]) for one in reversed(page)]

    def message(self, _, channel, message):
        return self.world.view(self.world.message(channel, message))

    def edit_message(self, body, channel, message):
        check(body)
        found = self._changeable(channel, message)
        if found["author"]["id"] != BOT:
            raise ApiError(403, 50005, "Cannot edit a message authored by another user")
        self.chat.pings[message] = pinged(body, self.world.mentionable)
        self.chat.revise(
            found, {k: body[k] for k in ("content", "components", "flags") if k in body}
        )
        return self.world.view(found)

    def delete_message(self, _, channel, message):
        self.chat.retract(self._changeable(channel, message))

    def create_thread(self, body, channel, message):
        if self.world.channel(channel)["type"] != w.TEXT:
            raise ApiError(400, 50024, "Cannot execute action on this channel type")
        self._require(channel, p.OPEN_THREADS)
        self.world.message(channel, message)
        if message in self.world.channels:
            raise ApiError(400, 160004, "A thread has already been created for this message")
        if not 1 <= len(body["name"]) <= 100:
            raise ApiError(400, 50035, "Invalid Form Body")
        return self.chat.open_thread(channel, message, body["name"], BOT)

    def react(self, _, channel, message, emoji):
        self._changeable(channel, message)
        self.chat.reactions.setdefault(message, {})[emoji] = None

    def callback(self, body, interaction, token):
        event, data = self.interactions[token], body.get("data") or {}
        if interaction in self.chat.answered:
            raise ApiError(400, 40060, "Interaction has already been acknowledged.")
        self.chat.answered[interaction] = None
        result = {"interaction": {"id": interaction, "type": event["type"]}}
        if body["type"] == 4:
            message = self._answer(event, data)
            self.chat.answered[interaction] = message
            result["interaction"]["response_message_id"] = message["id"]
            result["resource"] = {"type": 4, "message": self.world.view(message)}
        return result

    def follow_up(self, body, uploads, token):
        return self._answer(self._acknowledged(token), body, uploads)

    def edit_response(self, body, uploads, token):
        check(body)
        message = self.chat.answered[self._acknowledged(token)["id"]]
        changes = {key: body[key] for key in ("content", "components") if key in body}
        if "attachments" in body:
            changes["attachments"] = [self.world.attachment(*file) for file in uploads]
        self.chat.revise(message, changes)
        return message

    def _acknowledged(self, token):
        if token not in self.interactions:
            raise ApiError(401, 50027, "Invalid Webhook Token")
        if self.interactions[token]["id"] not in self.chat.answered:
            raise ApiError(404, 10015, "Unknown Webhook")
        return self.interactions[token]

    def _answer(self, event, body, uploads=()):
        check(body)
        who = event.get("member", event)["user"]
        metadata = {"id": event["id"], "type": event["type"], "user": who}
        fields = {"interaction_metadata": metadata, "webhook_id": BOT, "type": 20}
        message = self._publish(event["channel_id"], body, files=uploads, **fields)
        if message["flags"] & EPHEMERAL:
            self.chat.notes.append((who["id"], body["content"]))
            self.chat.ephemeral.append(message)
            self.world.remove(message["id"])  # the socket shows it to the bot; history does not
        return message
