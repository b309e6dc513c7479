"""An app made from the first released manifest, which has none of the later scopes and events."""

import json
from urllib.parse import parse_qs, urlsplit

from structlog.testing import capture_logs

from gateway.chat.slack.manifest import MANIFEST, creation_link
from gateway.clock import Clock
from gateway.hub.hub import open_hub
from gateway.settings import Settings
from gateway.store.database import Database
from tests.chat.slack.test_slack import platform_for
from tests.hub.harness.runner import ScriptedRunner
from tests.standins import slack_rules
from tests.standins.chat import until

SCOPES = {
    *("chat:write", "reactions:write", "files:read", "files:write"),
    *("channels:history", "groups:history", "im:history"),
    *("channels:read", "groups:read", "im:read", "users:read", "usergroups:read"),
}
EVENTS = {"message.channels", "message.groups", "message.im"}


async def test_it_answers_with_no_warning_and_no_request_that_lacks_a_scope(chat, tmp_path):
    needed = set()
    chat.scopes, chat.events, chat._need = set(SCOPES), set(EVENTS), needed.add
    platform, runner = platform_for(chat), ScriptedRunner(Clock())
    settings = Settings(data_dir=tmp_path, allowed_users="*", environ={})

    def answers(text):
        return [post for post in chat.posts() if f"Done: {text}" in post.text]

    with capture_logs() as logs:
        async with Database(settings.database) as db, open_hub(settings, db, runner, [platform]):
            await until(lambda: any(entry["event"] == "caught up" for entry in logs))
            await chat.invite_by_mention("invited")
            await until(lambda: answers("invited"))
            await chat.edit(await chat.say("edited", mention=False), f"<@{chat.bot}> edited")
            await chat.say("direct", channel=chat.dm, mention=False)
            await until(lambda: answers("edited") and answers("direct"))
    await platform.close()
    assert len(answers("")) == 3
    assert needed - {""} <= SCOPES
    assert [entry for entry in logs if entry["log_level"] in ("warning", "error")] == []


async def test_doctor_calls_the_later_scopes_optional(chat, rig):
    chat.scopes = set(SCOPES)
    missing = [check for check in await rig.platform.checks() if check.state != "ok"]
    assert len(missing) == 3
    assert all(check.state == "warn" and "optional" in check.detail for check in missing)


def test_the_link_holds_a_manifest_with_every_scope_and_event_that_is_used():
    (sent,) = parse_qs(urlsplit(creation_link()).query)["manifest_json"]
    assert json.loads(sent) == MANIFEST
    assert set(MANIFEST["oauth_config"]["scopes"]["bot"]) == slack_rules.SCOPES
    assert set(MANIFEST["settings"]["event_subscriptions"]["bot_events"]) == slack_rules.EVENTS
