"""The ways in which a damaged payload can come from Slack."""

from contextlib import asynccontextmanager, contextmanager

from gateway.chat.slack import SlackPlatform
from tests.chat.fuzzing.samples import slack_parts
from tests.chat.fuzzing.trial import Trial
from tests.standins.slack import APP_TOKEN, BOT_TOKEN, FakeSlack
from tests.standins.slack_api import TEAM

INESSENTIAL = {"blocks", "attachments", "files", "edited", "reactions", "metadata", "team"}


class OddSlack(FakeSlack):
    def __init__(self):
        super().__init__()
        self.in_history = {}  # timestamp -> what history shows in place of that message
        self.odd_groups = []
        self._announces = True

    @contextmanager
    def unannounced(self):
        self._announces = False
        yield
        self._announces = True

    def changed(self, channel, message, before):
        if self._announces:
            super().changed(channel, message, before)

    def _as_read(self, message, args):
        return self.in_history.get(message["ts"], super()._as_read(message, args))

    async def usergroups_list(self, args):
        answer = await super().usergroups_list(args)
        return {"usergroups": self.odd_groups + answer["usergroups"]}


class SlackTrial(Trial):
    NEED_CATCH_UP = ("history", "thread_list")
    WAYS = ("live", "edit", "deletion", "press", "above", "person", *NEED_CATCH_UP)

    async def live(self):
        event = self._message() | {"channel": self.chat.channel, "channel_type": "channel"}
        self._emit(self.damaged_mention(event, event["ts"], self._inessential(event)))

    async def edit(self):
        before = self._message(mention=False)
        after = before | {"text": f"<@{self.chat.bot}> edited", "edited": {"ts": before["ts"]}}
        self._emit_change("message_changed", previous_message=before, message=after)

    async def deletion(self):
        gone = self._message(mention=False)
        self._emit_change("message_deleted", previous_message=gone, deleted_ts=gone["ts"])

    async def press(self):
        action = {"type": "button", "action_id": "button-0", "block_id": "b", "value": "stop:1-a"}
        payload = {
            "type": "block_actions",
            "team": {"id": TEAM},
            "user": {"id": self.chat.bob, "team_id": TEAM},
            "channel": {"id": self.chat.channel},
            "message": self._message(mention=False),
            "actions": [action],
        }
        frame = {"type": "interactive", "envelope_id": "press", "payload": self.damaged(payload)}
        self.chat.send(frame)

    async def history(self):
        message = self._message()
        odd = self.damaged_mention(message, message["ts"], self._inessential(message))
        self.chat.in_history[message["ts"]] = odd

    async def thread_list(self):
        parent = self._store({"user": self.chat.bob, "text": "a topic"})
        self._store({"user": self.chat.bob, "text": "a reply"}, parent["ts"])
        self.chat.in_history[parent["ts"]] = self.damaged(parent)

    async def above(self):
        message = self._message(mention=False, thread=self.root.id)
        self.chat.in_history[message["ts"]] = self.damaged(message)
        await self.chat.say("more talk", user=self.chat.bob, thread=self.root.id, mention=False)

    async def person(self):
        chat, user = self.chat, f"U{len(self.chat.users)}"
        chat.add_user(user, "carol", is_restricted=False, enterprise_user={"enterprise_id": "E1"})
        chat.users[user] = self.damaged(chat.users[user])
        chat.odd_groups = [self.damaged({"id": "S1", "handle": "ops", "users": [user]})]
        self.platform._directory._lookup.cache_invalidate("usergroups.list", include_users="true")
        await chat.say(f"I am <@{user}>", user=user)

    async def say_unannounced(self, text):
        self._store({"user": self.chat.alice, "text": f"<@{self.chat.bot}> {text}"})

    def _message(self, *, mention=True, thread=""):
        """One of bob's or of another bot's, which has had no event."""
        chat = self.chat
        text = f"<@{chat.bot}> odd" if mention else "odd"
        fields = {"user": chat.bob, "team": TEAM, "text": text}
        if self.random.random() < 0.3:
            fields |= {"user": chat.other_bot, "bot_id": "B0OTHER", "bot_profile": {"name": "ci"}}
        parts = self.random.choice(slack_parts(chat))
        message = self._store(fields | parts, thread)
        chat.in_history[message["ts"]] = message | {"blocks": [], "text": "odd"}
        return message

    def _inessential(self, message):
        return () if "bot_id" in message else INESSENTIAL

    def _store(self, fields, thread=""):
        with self.chat.unannounced():
            return self.chat.store(self.chat.channel, fields, thread)

    def _emit_change(self, subtype, **fields):
        event = {"type": "message", "subtype": subtype, "channel": self.chat.channel, **fields}
        self._emit(self.damaged(event))

    def _emit(self, event):
        payload = {"type": "event_callback", "team_id": TEAM, "event": event}
        payload["authorizations"] = [{"team_id": TEAM, "user_id": self.chat.bot, "is_bot": True}]
        self.chat.send({"type": "events_api", "envelope_id": "odd", "payload": payload})


@asynccontextmanager
async def slack_trial(folder, random):
    async with OddSlack() as chat:
        url = chat.env["SLACK_API_URL"]
        platform = SlackPlatform(bot_token=BOT_TOKEN, app_token=APP_TOKEN, api_url=url)
        async with SlackTrial(chat, platform, random).serving(folder) as trial:
            yield trial
