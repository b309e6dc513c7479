"""A Slack and a Discord that go away, carry odd messages, and reject chosen answers."""

import json
import socket
from contextlib import asynccontextmanager
from enum import Enum

from aiohttp import web

from tests.chat.fuzzing.discord import OddDiscord
from tests.chat.fuzzing.mutations import mutate
from tests.chat.fuzzing.samples import discord_parts, slack_parts
from tests.chat.fuzzing.slack import OddSlack
from tests.e2e.chaos.agent import ANSWER
from tests.standins import discord_world
from tests.standins.slack_api import TEAM
from tests.standins.slack_rules import SlackError


class Outage(Enum):
    UNAVAILABLE = "outages with 503"
    UNREACHABLE = "outages with refused connections"
    REVOKED = "outages with a revoked token"


class Poison(Enum):
    """What the platform does with one answer, every time. A failure looks like an outage."""

    REFUSES_RICH = "posts refused in their rich form"
    FAILS_RICH = "posts that fail in their rich form"
    REFUSES_ALL = "posts refused in every form"
    FAILS_ALL = "posts that fail in every form"

    @property
    def is_refusal(self):
        return self in (Poison.REFUSES_RICH, Poison.REFUSES_ALL)

    @property
    def in_every_form(self):
        return self in (Poison.REFUSES_ALL, Poison.FAILS_ALL)


class Unreliable:
    """What both have beyond `FakeChat`.

    Nobody writes in `quiet_channel`, so no poisoned post holds back a schedule there.
    """

    def __init__(self):
        super().__init__()
        self.retry_after = 0.2
        self.is_away = False
        self.poisons = {}  # by the number of the request whose answer is poisoned
        self.rejected = set()  # those of the numbers that the bot has tried to post
        self.odd_ones_read = set()  # the ids of odd messages that the bot has read in history

    @asynccontextmanager
    async def away(self, outage):
        self.is_away = True
        if outage is Outage.REVOKED:
            await self.revoke()
            yield
            self._restore_token()
        else:
            async with self._off_its_port(answer_503=outage is Outage.UNAVAILABLE):
                yield
        self.is_away = False

    @asynccontextmanager
    async def _off_its_port(self, *, answer_503):
        address = self._runner.addresses[0]
        await _stop_serving(self._runner)
        # A port that is bound refuses connections, and no other socket can take it meanwhile.
        with socket.socket() as port:
            port.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            port.bind(address)
            front = web.ServerRunner(web.Server(_unavailable, access_log=None))
            await front.setup()
            if answer_503:
                await web.SockSite(front, port).start()
            try:
                yield
            finally:
                await _stop_serving(front)
                await front.cleanup()
        await web.TCPSite(self._runner, *address).start()

    def _poison_in(self, body, *, is_rich):
        for number, _ in ANSWER.findall(json.dumps(body)):
            poison = self.poisons.get(int(number))
            if poison and (is_rich or poison.in_every_form):
                self.rejected.add(int(number))
                return poison
        return None


async def _stop_serving(runner):
    for site in runner.sites:
        await site.stop()
    for connection in runner.server.connections:
        if connection.transport:
            connection.transport.abort()


async def _unavailable(request):
    return web.Response(status=503, text="upstream connect error")


class Slack(Unreliable, OddSlack):
    name = "slack"
    quiet_channel = "C0QUIET"

    def __init__(self):
        super().__init__()
        self.channels[self.quiet_channel] = "quiet"

    def say_something_odd(self, random):
        """Another bot's damaged message goes to any open socket, and stays in history."""
        author = {"user": self.other_bot, "bot_id": "B0OTHER", "bot_profile": {"name": "alerts"}}
        parts = random.choice([{"attachments": [{"title": 500}]}, *slack_parts(self)])
        with self.unannounced():
            message = self.store(self.channel, author | {"text": "odd"} | parts)
        self.in_history[message["ts"]] = mutate(message, random).payload
        event = mutate(message | {"channel": self.channel, "channel_type": "channel"}, random)
        payload = {"type": "event_callback", "team_id": TEAM, "event": event.payload}
        payload["authorizations"] = [{"team_id": TEAM, "user_id": self.bot, "is_bot": True}]
        self.send({"type": "events_api", "envelope_id": "odd", "payload": payload})

    def _as_read(self, message, args):
        if message["ts"] in self.in_history:
            self.odd_ones_read.add(message["ts"])
        return super()._as_read(message, args)

    def _content(self, args):
        """A rich post has blocks."""
        if poison := self._poison_in(args, is_rich=args.get("blocks") not in (None, [], "[]")):
            raise SlackError("invalid_blocks" if poison.is_refusal else "internal_error")
        return super()._content(args)

    def _restore_token(self):
        self.revoked = False


class Discord(Unreliable, OddDiscord):
    name = "discord"
    quiet_channel = "100000000000000099"

    def __init__(self):
        super().__init__()
        channels = self.world.channels
        channels[self.quiet_channel] = channels[self.channel] | {"id": self.quiet_channel}
        self.nonce_window = 0  # so that only history can tell whether a post arrived
        self._check_sound_post = self._api._check_post
        self._api._check_post = self._check_post

    def say_something_odd(self, random):
        """Another bot's damaged message goes to any open socket, and stays in history."""
        world = self.world
        message = world.store(self.channel, self.other_bot, "odd", world.snowflake())
        endless_poll = {"poll": {"question": {"text": "Lunch?"}, "answers": [], "expiry": None}}
        parts = random.choice([endless_poll, *discord_parts(self, world.view(message))])
        self.in_history[message["id"]] = mutate(world.view(message) | parts, random).payload
        event = mutate(world.event(message) | parts, random).payload
        for session in self.gateway.sessions.values():  # `dispatch` takes only a sound payload
            session.sequence += 1
            session.link.send({"op": 0, "t": "MESSAGE_CREATE", "s": session.sequence, "d": event})

    def _history(self, query, channel):
        page = super()._history(query, channel)
        self.odd_ones_read.update(key for key, odd in self.in_history.items() if odd in page)
        return page

    def _check_post(self, channel, body, uploads):
        """A rich post replies to a message."""
        if poison := self._poison_in(body, is_rich="message_reference" in body):
            if poison.is_refusal:
                raise discord_world.ApiError(400, 50035, "Invalid Form Body")
            raise discord_world.ApiError(500, 0, "Internal Server Error")
        self._check_sound_post(channel, body, uploads)

    def _restore_token(self):
        self.gateway.token = discord_world.TOKEN
