"""What only Slack does."""

import asyncio

import pytest
from slack_bolt.adapter.socket_mode.aiohttp import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.web.async_client import AsyncWebClient
from structlog.testing import capture_logs

from gateway.chat.slack import SlackPlatform, directory
from gateway.chat.slack.files import may_see_token
from gateway.model.chat import Button, Place, Post
from gateway.model.chat_errors import ChatError, Fatal, Refused, RetryLater
from gateway.model.runner import File
from tests.chat.recording import connected
from tests.files import downloaded
from tests.standins import slack_rules
from tests.standins.chat import until
from tests.standins.slack import APP_TOKEN, BOT_TOKEN, FakeSlack


def platform_for(chat, **changes):
    settings = {"bot_token": BOT_TOKEN, "app_token": APP_TOKEN} | changes
    return SlackPlatform(api_url=chat.env["SLACK_API_URL"], **settings)


def calls(chat, method):
    return [args for name, args in chat.calls if name == method]


def rich(*elements):
    return [{"type": "rich_text", "elements": list(elements)}]


async def test_an_event_is_acknowledged_only_after_the_listener_returns(chat, rig):
    chat.retry_delays = (0.05,) * 600
    acknowledged = []

    async def full_disk(message):
        acknowledged.append(message.id in chat.acked)
        if len(acknowledged) < 3:
            raise OSError("disk full")

    rig.heard.on_message = full_disk
    seen = await chat.say("keep me")
    await until(lambda: seen.id in chat.acked)
    assert acknowledged[:3] == [False] * 3 and rig.heard.messages[0].text == "keep me"


async def test_copies_of_a_mention_give_one_message_and_wait_for_no_look_up(chat, rig):
    chat.duplicates, chat.lookup_delay = True, 60
    chat.emit({"type": "reaction_added"})
    await chat.say_raw({"subtype": "channel_join", "user": chat.bob, "text": "joined"})
    await chat.say("once")
    await until(lambda: not chat.unacked)
    assert [m.text for m in rig.heard.messages] == ["once"] and rig.heard.edits == []
    assert calls(chat, "users.info") == []


async def test_a_malformed_event_holds_up_nothing(chat, rig):
    chat.emit({"type": "message", "subtype": "message_changed"})
    chat.send({"type": "events_api", "envelope_id": "x", "payload": "nonsense"})
    chat.send(["not", "an", "object"])
    assert (await rig.hear("next")).text == "next"


async def test_oauth_variables_in_the_environment_change_nothing(chat, monkeypatch):
    monkeypatch.setenv("SLACK_CLIENT_ID", "1.2")
    monkeypatch.setenv("SLACK_CLIENT_SECRET", "dummy")
    async with connected(chat, platform_for(chat)) as rig:
        assert not rig.listening.done()
        assert (await rig.hear("hi")).text == "hi"


async def test_a_lost_socket_is_opened_again_through_passing_errors(chat, rig):
    chat.errors["apps.connections.open"].append("internal_error")
    await chat.drop()
    await until(lambda: rig.heard.connections == 2 and len(chat.sockets) == 1)


async def test_a_quiet_socket_is_left_alone(chat):
    async with connected(chat, platform_for(chat, socket_timeout=1.5)) as rig:
        await until(lambda: chat.pings >= 2)
        assert rig.heard.connections == 1 and rig.platform.ready


async def test_a_second_connection_is_warned_of(chat, rig):
    with capture_logs() as logs:
        async with connected(chat, platform_for(chat)):
            assert [entry["connections"] for entry in logs if "connections" in entry] == [2]


async def test_socket_mode_switched_off_is_fatal(chat, rig):
    chat.send({"type": "disconnect", "reason": "link_disabled"})
    with pytest.raises(Fatal, match="Socket Mode"):
        await rig.listening


async def test_a_token_revoked_under_an_open_socket_ends_listening(chat, rig):
    chat.revoked = True
    with pytest.raises(Fatal):
        await rig.reply("answer")
    with pytest.raises(Fatal, match="SLACK_BOT_TOKEN"):
        await rig.listening


@pytest.mark.parametrize("token", [{"app_token": BOT_TOKEN}, {"bot_token": "xoxb-wrong"}])
async def test_login_names_the_wrong_token(chat, token):
    platform = platform_for(chat, **token)
    with pytest.raises(Fatal, match=f"SLACK_{next(iter(token)).upper()}"):
        await platform.login()
    await platform.close()


async def test_checks_name_each_missing_scope(chat, rig):
    chat.scopes -= {"chat:write", "files:read"}
    assert {c.name: c.state for c in await rig.platform.checks() if c.fix} == {
        "Slack scope chat:write": "fail",
        "Slack scope files:read": "warn",
    }


async def test_replies_under_the_bots_message_are_addressed_unless_to_another(chat, rig):
    (own,) = await rig.reply("done")
    assert (await rig.hear("thanks", thread=own.id, mention=False)).addressed
    assert not (await rig.hear(f"<@{chat.bob}> see", thread=own.id, mention=False)).addressed
    assert (await rig.hear("echo", thread=own.id, user=chat.other_bot)).bot_name == "alerts"


async def test_thread_ids_keep_their_trailing_zeros(chat, rig):
    for at in (1700000000_000100, 1700000000_000200):
        chat.store(chat.channel, {"user": chat.bob, "text": "root"}, at=at)
    for root in ("1700000000.000100", "1700000000.000200"):
        (seen,) = await rig.reply("answer", (await rig.hear("ask", thread=root)).place)
        assert seen.thread == root


async def test_a_deleted_thread_root_counts_as_deleted(chat, rig):
    root = await chat.say("root")
    await chat.say("reply", thread=root.id)
    await chat.delete(root)
    assert await until(lambda: rig.heard.deletions) == [(rig.channel, root.id)]


async def test_rich_text_arrives_as_typed(chat, rig):
    link = {"type": "link", "url": "http://main.py", "text": "main.py"}
    words = [
        {"type": "user", "user_id": chat.bot},
        {"type": "text", "text": " run "},
        link,
        {"type": "text", "text": " in "},
        {"type": "channel", "channel_id": chat.channel},
        {"type": "text", "text": " for "},
        {"type": "usergroup", "usergroup_id": chat.group},
        {"type": "text", "text": " "},
        {"type": "text", "text": "a<b", "style": {"code": True}},
        {"type": "link", "url": "https://e.com/?a&b", "text": "docs"},
    ]
    code = [{"type": "text", "text": f"  <@{chat.bot}> &amp; *x*\n\tpython "}, link]
    item = {"type": "rich_text_section", "elements": [{"type": "emoji", "name": "tada"}]}
    blocks = rich(
        {"type": "rich_text_section", "elements": words},
        {"type": "rich_text_preformatted", "elements": code},
        {"type": "rich_text_list", "style": "ordered", "elements": [item]},
    )
    seen = await chat.say_raw({"user": chat.alice, "text": "mangled", "blocks": blocks})
    assert await rig.platform.readable((await rig.arrival(seen)).text, rig.channel) == (
        "run main.py in #general for @oncall `a<b`[docs](https://e.com/?a&b)\n"
        f"```\n  <@{chat.bot}> &amp; *x*\n\tpython main.py\n```\n1. :tada:"
    )


async def test_attachments_and_forwarded_messages_are_read_but_previews_are_not(chat, rig):
    forwarded = {"is_share": True, "author_id": chat.bob, "author_name": "bob", "text": "it broke"}
    attachments = [
        {"title": "Build failed", "fields": [{"title": "Branch", "value": "main"}]},
        forwarded | {"files": [{"id": "F1", "name": "Untitled", "mode": "snippet"}]},
        {"from_url": "https://e.com", "text": "an advert"},
    ]
    fields = {"subtype": "bot_message", "bot_id": "B1", "username": "ci", "text": ""}
    message = await rig.arrival(await chat.say_raw(fields | {"attachments": attachments}))
    assert (message.bot_name, message.text) == ("ci", "Build failed\nBranch: main")
    assert (message.quoted, message.quoted_authors) == ("bob: it broke", (chat.bob,))
    assert (message.files[0].is_quoted, message.files[0].quoted_author) == (True, chat.bob)


async def test_look_ups_are_shared_and_failures_are_not_kept(chat, rig):
    chat.errors["users.info"].append("internal_error")
    with pytest.raises(ChatError):
        await rig.platform.person(chat.bob, rig.channel)
    people = await asyncio.gather(*(rig.platform.person(chat.bob, rig.channel) for _ in range(20)))
    assert {person.name for person in people} == {"bob"}
    assert (len(calls(chat, "users.info")), len(calls(chat, "usergroups.list"))) == (2, 1)


async def test_rights_follow_the_directory(chat, monkeypatch):
    monkeypatch.setattr(directory, "_FRESH_SECONDS", -1)
    async with connected(chat, platform_for(chat)) as rig:
        assert (await rig.platform.person(chat.bob, rig.channel)).groups
        chat.scopes.remove("usergroups:read")
        assert not (await rig.platform.person(chat.bob, rig.channel)).groups
        for user in (chat.stranger, "U0UNKNOWN"):
            assert (await rig.platform.person(user, rig.channel)).outsider


async def test_every_page_is_read(chat, rig):
    chat.page_size = 2
    root = await rig.hear("root")
    for number in range(5):
        await chat.say(f"top {number}")
        last = await rig.hear(str(number), thread=root.id)
    broadcast = {"subtype": "thread_broadcast", "user": chat.bob, "text": "5"}
    await chat.say_raw(broadcast, thread=root.id)
    asked = await rig.hear("end")
    assert [m.text for m in await rig.history(last.place)] == list("012345")
    assert [m.text for m in await rig.platform.above(last, 0, 3)] == ["root", *"123"]
    assert [m.text[-1] for m in await rig.platform.above(asked, 0, 3)] == list("234")
    assert len(await rig.history(rig.channel)) == 7
    assert await rig.platform.active_threads(rig.channel, root.at) == [last.place]
    assert len(await rig.platform.channels()) == 3


async def test_find_allows_for_history_that_lags(chat, rig):
    chat.read_back_delay = 0.5
    chat.faults.append("commit_then_drop")
    with pytest.raises(ChatError):
        await rig.platform.send(rig.channel, Post("answer"), "k")
    assert await rig.platform.find(rig.channel, Post("answer"), "k", 0) == chat.posts()[0].id


async def test_find_tells_equal_files_apart_by_key(rig):
    post = Post("", file=File("a.txt", b"same"))
    sent = [await rig.platform.send(rig.channel, post, key) for key in "ab"]
    assert [await rig.platform.find(rig.channel, post, key, 0) for key in "ab"] == sent


@pytest.mark.parametrize("rejected", [{"markdown"}, {"markdown", "section"}])
async def test_an_answer_arrives_though_its_blocks_are_rejected(chat, rig, rejected):
    chat.rejected_blocks = rejected
    text = "word " * 2000 + "`<!channel>` end"
    (seen,) = await rig.reply(text, notify=chat.alice, footer="1 s", buttons=(Button("Go", "g"),))
    assert seen.text.count("word") == 2000 and "end" in seen.text and "1 s" in seen.text
    assert seen.pinged == [chat.alice]
    assert seen.buttons == ([] if "section" in rejected else ["Go"])
    assert await rig.platform.find(rig.channel, Post(text), "key-1", 0) == seen.id


async def test_an_edit_may_be_as_long_as_a_post(chat, rig):
    (seen,) = await rig.reply("working")
    await rig.platform.edit(rig.channel, seen.id, Post("語" * 11_000))
    assert chat.look(seen).text == "語" * 11_000


async def test_a_dm_needs_no_mention(chat, rig):
    (seen,) = await rig.reply("hi", Place("slack", chat.dm), notify=chat.alice)
    assert (seen.text, seen.pinged) == ("hi", [])


async def test_posts_are_not_held_back_until_slack_says_so(chat, rig):
    chat.limits = True
    with pytest.raises(RetryLater):
        for _ in range(1000):
            await rig.reply("hi")
    assert len(chat.posts()) >= slack_rules.POST_BURST and chat.throttled == 1


async def test_a_sign_in_page_is_not_taken_for_the_file(chat, rig):
    chat.scopes.remove("files:read")
    message = await rig.hear("see", files=[("shot.png", b"\x89PNG", "image/png")])
    with pytest.raises(Refused, match="files:read"):
        await downloaded(rig.platform, message, message.files[0])


async def test_an_html_file_known_only_by_its_id_is_fetched(chat, rig):
    file = chat.add_file("page.html", b"<html>", "text/html")
    stub = {"id": file["id"], "file_access": "check_file_info"}
    message = await rig.arrival(await chat.say_raw({"user": chat.alice, "files": [stub]}))
    fetched = await downloaded(rig.platform, message, message.files[0])
    assert fetched == File("page.html", b"<html>", "text/html")


async def test_a_file_on_another_server_is_not_fetched(chat, rig):
    async with FakeSlack() as elsewhere:
        file = elsewhere.add_file("doc", b"text", "text/plain")
        message = await rig.arrival(await chat.say_raw({"user": chat.alice, "files": [file]}))
        with pytest.raises(Refused, match="not stored in Slack"):
            await downloaded(rig.platform, message, message.files[0])


@pytest.mark.parametrize(
    ("url", "allowed"),
    [
        ("https://files.slack.com/x", True),
        ("https://files.slack-gov.com/x", True),
        ("http://files.slack.com/x", False),
        ("https://files.slack.com.example/x", False),
        ("https://slack.com@files.example/x", False),
        ("https://[", False),
    ],
)
def test_only_slacks_hosts_may_see_the_token(url, allowed):
    assert may_see_token(url, "https://slack.com/api/") is allowed


async def test_a_file_that_cannot_be_sent_is_explained(chat, rig):
    chat.scopes.remove("files:write")
    for data, reason in ((b"", "empty"), (b"data", "files:write")):
        with pytest.raises(Refused, match=reason):
            await rig.reply("", files=(File("a", data),))


async def test_the_stand_in_serves_a_bare_bolt_app(chat):
    app = AsyncApp(client=AsyncWebClient(BOT_TOKEN, chat.env["SLACK_API_URL"]))

    @app.event("message")
    async def relay(event, say):
        await say(event["text"].upper(), thread_ts=event["ts"])

    handler = AsyncSocketModeHandler(app, APP_TOKEN)
    await handler.connect_async()
    try:
        seen = await chat.say("hi", mention=False)
        (post,) = await until(chat.posts)
        assert (post.text, post.thread) == ("HI", seen.id)
        await until(lambda: seen.id in chat.acked)
    finally:
        await handler.close_async()
