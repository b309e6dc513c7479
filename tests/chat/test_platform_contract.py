"""What the hub may expect of every platform, shown with the real SDKs against stand-ins."""

import asyncio
import re

import pytest

from gateway.model.chat import MAX_FILE_BYTES, Button, Place, Press, Reply
from gateway.model.chat_errors import ChatError, Fatal, Refused, RetryLater
from gateway.model.runner import File
from gateway.spool import Spool
from tests.chat.recording import connected
from tests.files import downloaded, spooled
from tests.standins.chat import until


def slack():
    from gateway.chat.slack import SlackPlatform
    from tests.standins.slack import FakeSlack

    return FakeSlack(), lambda env, folder, timeout: SlackPlatform(
        bot_token=env["SLACK_BOT_TOKEN"],
        app_token=env["SLACK_APP_TOKEN"],
        api_url=env["SLACK_API_URL"],
        socket_timeout=timeout,
    )


def discord():
    from gateway.chat.discord import DiscordPlatform
    from tests.standins.discord import FakeDiscord

    return FakeDiscord(), lambda env, folder, timeout: DiscordPlatform(
        token=env["DISCORD_BOT_TOKEN"],
        api_url=env["DISCORD_API_URL"],
        gateway_url=env["DISCORD_GATEWAY_URL"],
        state_dir=folder,
        commands=(),
        socket_timeout=timeout,
    )


@pytest.fixture(params=[slack, discord])
async def service(request, tmp_path):
    standin, build = request.param()
    async with standin as chat:
        yield chat, lambda timeout=30.0: build(chat.env, tmp_path, timeout)


@pytest.fixture
async def rig(service):
    chat, build = service
    async with connected(chat, build()) as rig:
        yield rig


async def test_mentions_dms_and_side_talk_are_told_apart(rig):
    chat = rig.chat
    asked = await rig.hear("fix the build")
    assert (asked.place, asked.author, asked.text) == (rig.channel, chat.alice, "fix the build")
    assert asked.addressed
    assert not (asked.direct or asked.own or asked.bot_name or asked.addresses_other)
    assert rig.heard.connections == 1

    assert not (await rig.hear("lunch? @everyone", mention=False)).addressed
    aside = await rig.hear(f"<@{chat.bob}> what do you think?", mention=False)
    assert aside.addresses_other and not aside.addressed
    direct = await rig.hear("hello", channel=chat.dm, mention=False)
    assert direct.direct and direct.place.channel == chat.dm


async def test_messages_arrive_in_order_though_the_listener_is_slow(rig):
    begun = []

    async def dawdle(message):
        begun.append(message)
        await asyncio.sleep(0.05 if message.text == "0" else 0)

    rig.heard.on_message = dawdle
    await asyncio.gather(*(rig.chat.say(str(number)) for number in range(50)))
    await until(lambda: len(rig.heard.messages) == 50)
    assert [message.text for message in begun] == [str(number) for number in range(50)]
    times = [message.at for message in begun]
    assert times == sorted(times)


async def test_edits_and_deletions_name_their_message(rig):
    seen = await rig.chat.say("first")
    await rig.chat.edit(seen, "second")
    (edited,) = await until(lambda: rig.heard.edits)
    assert (edited.id, edited.text) == (seen.id, "second")
    await rig.chat.delete(seen)
    assert await until(lambda: rig.heard.deletions) == [(rig.channel, seen.id)]


async def test_text_is_read_as_it_was_typed(rig):
    typed = "if a < b && c > d: print('&lt;', `x`)"
    message = await rig.hear(f"ask <@{rig.chat.bob}> why {typed}")
    bob = await rig.platform.person(rig.chat.bob, rig.channel)
    assert await rig.platform.readable(message.text, rig.channel) == f"ask @{bob.name} why {typed}"


async def test_people_have_names_groups_and_standing(rig):
    chat = rig.chat
    alice, bob, guest = [
        await rig.platform.person(user, rig.channel) for user in (chat.alice, chat.bob, chat.guest)
    ]
    assert (alice.name.lower(), alice.outsider, guest.outsider) == ("alice", False, True)
    assert chat.group in bob.groups and chat.group not in alice.groups


async def test_context_holds_an_alert_and_its_replies(rig):
    root = await rig.chat.alert("disk full on db-1")
    await rig.reply("looking", rig.thread(root))
    replies = [
        await rig.hear(text, thread=root.id, mention=False, user=rig.chat.bob)
        for text in ("one", "two", "three")
    ]
    asked = await rig.hear("fix this", thread=root.id)
    await rig.hear("later", thread=root.id)
    assert asked.place == rig.thread(root)

    alert, own, *others = await rig.platform.above(asked, 0, 50)
    assert "disk full on db-1" in alert.text and alert.bot_name and not alert.own
    assert own.own
    assert [(m.author, m.text) for m in others] == [(m.author, m.text) for m in replies]
    few = await rig.platform.above(asked, 0, 2)
    assert [m.id for m in few] == [root.id, replies[1].id, replies[2].id]
    new = await rig.platform.above(asked, replies[1].at, 50)
    assert [m.text for m in new] == ["three"]


async def test_a_link_leads_to_the_thread_or_else_to_the_message(rig):
    root = await rig.hear("fix the build")
    await rig.reply("looking", rig.thread(root))
    inside = await rig.hear("!pr", thread=root.id)
    direct = await rig.hear("!pr", channel=rig.chat.dm, mention=False)

    links = [await rig.platform.link_to(message.place, message.id) for message in (inside, direct)]
    assert links == [rig.chat.link_to_thread(root), rig.chat.link_in_dm(direct)]
    assert await rig.platform.link_to(inside.place, "") == links[0]
    assert await rig.platform.link_to(rig.channel, "") == ""


async def test_history_is_complete_and_keeps_threads_apart(rig):
    first = await rig.hear("before")
    await rig.reply("opened", rig.thread(first))
    for number in range(120):
        await rig.chat.say(str(number))
    inside = await rig.hear("inside", thread=first.id)

    assert [m.text for m in await rig.history(rig.channel, first.at)] == list(map(str, range(120)))
    thread = await rig.history(rig.thread(first), inside.at - 1)
    assert [(m.id, m.place, m.addressed) for m in thread] == [(inside.id, inside.place, True)]
    assert await rig.platform.active_threads(rig.channel, first.at) == [rig.thread(first)]
    assert await rig.platform.active_threads(rig.channel, inside.at) == []
    assert [m.text for m in await rig.platform.above(first, 0, 5)] == []
    assert rig.channel in await rig.platform.channels()


async def test_prose_renders_and_code_is_untouched_on_posts_and_edits(rig):
    text = (
        "# Title\n\n**a** *b* ~~c~~ [d](https://example.com/x_(y)) `f(**kwargs)` `a<b && c`\n\n"
        "> quoted\n\n```html\n<!DOCTYPE html>\n<p>&amp; __init__.py</p>\n```"
    )
    (seen,) = await rig.reply(text)
    assert seen.text == text
    (post,) = rig.platform.split(Reply(text + "\n\nmore"))
    await rig.platform.edit(rig.channel, seen.id, post)
    assert rig.chat.look(seen).text == text + "\n\nmore"
    await rig.platform.delete(rig.channel, seen.id)
    assert rig.chat.posts() == []


async def test_tables_are_native_or_aligned(rig):
    table = "| a | b | c |\n|---|---|---|\n| 日本 | x\\|y | 1 |\n| z | w | 2 |"
    aligned = "```\na    | b   | c\n-----+-----+--\n日本 | x|y | 1\nz    | w   | 2\n```"
    (seen,) = await rig.reply(table)
    assert seen.text in (table, aligned)
    rows = [f"row{number}" for number in range(200)]
    posts = await rig.reply("| a | b |\n|-|-|\n" + "".join(f"| {row} | x |\n" for row in rows))
    assert re.findall(r"row\d+", " ".join(post.text for post in posts)) == rows


async def test_a_long_answer_arrives_once_in_order(rig):
    words = [f"w{number}😀" for number in range(4500)]
    text = " ".join(words[:2000]) + "\n\n```py\n" + "\n".join(words[2000:]) + "\n```"
    posts = await rig.reply(
        text, footer="f" * 300, notify=rig.chat.alice, buttons=(Button("Continue", "go"),)
    )
    assert re.findall(r"w\d+😀", " ".join(post.text for post in posts)) == words
    assert all(post.text.count("```") % 2 == 0 for post in posts)
    assert [post.pinged for post in posts] == [[rig.chat.alice]] + [[]] * (len(posts) - 1)
    assert [post.buttons for post in posts] == [[]] * (len(posts) - 1) + [["Continue"]]
    assert "f" * 150 in posts[-1].text and "f" * 201 not in posts[-1].text


async def test_only_the_asker_is_pinged(rig):
    chat = rig.chat
    pings = f"<!channel> <!here|x> @everyone @here <@{chat.bob}> <@&{chat.group}> [x](!channel)"
    pings += f" <!subteam^{chat.group}>"
    text = f"{pings}\n\n`{pings}`\n\n```\n{pings}\n```"
    (seen,) = await rig.reply(text, footer=pings, notify=chat.alice)
    assert seen.pinged == [chat.alice]
    await rig.platform.edit(rig.channel, seen.id, rig.platform.split(Reply(text))[0])
    assert set(chat.look(seen).pinged) <= {chat.alice}


async def test_a_press_comes_back_and_only_the_presser_sees_the_note(rig):
    thread = rig.thread(await rig.hear("do it"))
    buttons = (Button("Allow", "a:1", "primary"), Button("Deny", "d:1", "danger"))
    (card,) = await rig.reply("May I?", thread, buttons=buttons)
    rig.heard.note = "Not yours to answer."
    await rig.chat.click(card, "Deny", user=rig.chat.bob)
    assert await until(lambda: rig.chat.notes) == [(rig.chat.bob, "Not yours to answer.")]
    assert rig.heard.presses == [Press(thread, rig.chat.bob, "d:1")]
    await rig.platform.edit(thread, card.id, rig.platform.split(Reply("Denied"))[0])
    assert rig.chat.look(card).buttons == []


async def test_the_most_buttons_with_long_labels_fit(rig):
    buttons = tuple(Button(f"{n} {'x' * 200}", f"{n:080}") for n in range(25))
    (card,) = await rig.reply("Which?", buttons=buttons)
    assert len(card.buttons) == 25


async def test_reacting_twice_is_harmless(rig):
    seen = await rig.chat.say("hi")
    for _ in range(2):
        await rig.platform.react(await rig.arrival(seen))
    assert len(rig.chat.look(seen).reactions) == 1


async def test_files_come_in_up_to_the_limit(rig):
    files = [
        ("a.png", b"\x89PNG one", "image/png"),
        ("a.png", b"\x89PNG two", "image/png"),
        ("message.txt", b"x" * 110_000, ""),
        ("huge.bin", bytes(MAX_FILE_BYTES + 1), ""),
    ]
    message = await rig.hear("", files=files)
    *small, huge = message.files
    fetched = [await downloaded(rig.platform, message, file) for file in small]
    assert [(file.name, file.data) for file in fetched] == [file[:2] for file in files[:3]]
    with pytest.raises(Refused, match="25"):
        await downloaded(rig.platform, message, huge)


async def test_a_spooled_file_goes_out_whole_or_is_said_to_be_gone(rig, tmp_path):
    spool, content = Spool(tmp_path), bytes(range(256)) * 4096
    file = spooled(spool, File("data.bin", content))
    [post] = await rig.reply("", files=(file,))
    assert post.files == {"data.bin": content}
    spool.discard(file)
    with pytest.raises(Refused, match="gone"):
        await rig.reply("", files=(file,))


async def test_files_go_out_after_the_text(rig):
    thread = rig.thread(await rig.hear("plot it"))
    posts = await rig.reply("Here.", thread, files=(File("plot.png", b"\x89PNG", "image/png"),))
    assert "Here." in posts[0].text
    assert (posts[-1].files, posts[-1].thread) == ({"plot.png": b"\x89PNG"}, thread.thread)


@pytest.mark.parametrize("fault", ["commit_then_drop", "commit_then_5xx"])
@pytest.mark.parametrize("reply", [Reply("answer"), Reply("", files=(File("a.txt", b"text"),))])
async def test_a_post_whose_response_was_lost_is_found(rig, fault, reply):
    asked = await rig.hear("question")
    (post,) = rig.platform.split(reply)
    rig.chat.faults.append(fault)
    try:
        sent = await rig.platform.send(rig.thread(asked), post, "key-1")
    except ChatError as error:
        assert type(error) is ChatError
        sent = None
    found = await rig.platform.find(rig.thread(asked), post, "key-1", asked.at)
    assert found and sent in (None, found)
    assert len(rig.chat.posts()) == 1


async def test_a_post_that_was_never_sent_is_not_found(rig):
    asked = await rig.hear("question")
    await rig.reply("another answer")
    (post,) = rig.platform.split(Reply("answer"))
    assert await rig.platform.find(rig.channel, post, "unsent", asked.at) is None


async def test_a_rate_limit_is_reported_and_not_slept_through(rig):
    rig.chat.faults.append("rate_limit")
    rig.chat.retry_after = 45
    with pytest.raises(RetryLater) as raised:
        await rig.reply("answer")
    assert raised.value.seconds == pytest.approx(45, abs=1)
    assert rig.chat.posts() == []


async def test_a_channel_that_is_gone_is_refused(rig):
    gone = Place(rig.platform.name, rig.chat.other_channel)
    rig.chat.remove_channel(gone.channel)
    with pytest.raises(Refused):
        await rig.reply("answer", gone)
    with pytest.raises(Refused):
        await rig.history(gone)
    assert await rig.reply("still here")


async def test_what_a_dropped_connection_missed_can_be_had(rig):
    first = await rig.hear("before")
    await rig.chat.drop()
    missed = await rig.chat.say("meanwhile")
    await until(lambda: rig.heard.connections > 1 or len(rig.heard.messages) > 1)
    assert [m.id for m in await rig.history(rig.channel, first.at)] == [missed.id]
    assert (await rig.hear("after")).text == "after"


async def test_a_deaf_socket_is_replaced(service):
    chat, build = service
    async with connected(chat, build(timeout=1.0)) as rig:
        chat.go_deaf()
        await until(lambda: not rig.platform.ready)
        await until(lambda: rig.platform.ready and chat.connected)
        assert (await rig.hear("again")).text == "again"


async def test_a_revoked_token_is_fatal_everywhere(service, rig):
    await rig.chat.revoke()
    with pytest.raises(Fatal, match="TOKEN"):
        await asyncio.wait_for(rig.listening, 30)
    fresh = service[1]()
    with pytest.raises(Fatal, match="TOKEN"):
        await fresh.login()
    await fresh.close()


async def test_checks_and_posts_need_no_socket(service):
    chat, build = service
    platform = build()
    await platform.login()
    checks = await platform.checks()
    await platform.send(Place(platform.name, chat.channel), platform.split(Reply("hi"))[0], "k")
    await platform.close()
    assert checks and {check.state for check in checks} == {"ok"}
    assert [post.text for post in chat.posts()] == ["hi"]
    assert not chat.connected and not platform.ready
