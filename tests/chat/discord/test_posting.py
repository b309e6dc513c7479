import asyncio

import pytest

from gateway.model.chat import Button, Place, Post, Reply
from gateway.model.chat_errors import ChatError, Refused, RetryLater
from gateway.model.runner import File
from tests.standins.chat import until


def place(chat, thread=""):
    return Place("discord", chat.channel, thread)


async def test_a_thread_opens_once_from_its_message(chat, bot, heard):
    root = await chat.say("go")
    thread = place(chat, root.id)
    assert [m async for m in bot.history(thread, 0)] == []
    post = Post("on it", reply_to=root.id, title="fix\nthe " + "🔥" * 200)
    await asyncio.gather(bot.send(thread, post, "a"), bot.send(thread, post, "b"))
    assert [seen.thread for seen in chat.posts()] == [root.id, root.id]
    assert chat.world.channels[root.id]["name"] == "fix the " + "🔥" * 46
    assert [m.text async for m in bot.history(thread, 0)] == ["on it", "on it"]


async def test_a_deleted_thread_is_not_opened_again(chat, bot, heard):
    root = await chat.say("go")
    await bot.send(place(chat, root.id), Post("one"), "a")
    chat.remove_channel(root.id)
    await heard.of(await chat.say("later"))
    with pytest.raises(Refused):
        await bot.send(place(chat, root.id), Post("two"), "b")


async def test_archived_threads_are_woken_and_locked_ones_refuse(chat, bot, heard):
    root = await chat.say("go")
    thread = place(chat, root.id)
    sent = await bot.send(thread, Post("one"), "a")
    reply = await chat.say("more", thread=root.id)
    chat.archive(root.id)
    await bot.edit(thread, sent, Post("two"))
    chat.archive(root.id)
    await bot.react(await heard.of(reply))
    assert (chat.posts()[0].text, chat.look(reply).reactions) == ("two", ["👀"])
    chat.archive(root.id, locked=True)
    with pytest.raises(Refused, match="locked"):
        await bot.send(thread, Post("three"), "b")


@pytest.mark.parametrize("fault", ["commit_then_5xx", "commit_then_drop"])
async def test_an_uncertain_post_is_not_repeated_and_is_found(chat, start, fault):
    chat.nonce_window, chat.faults = 0, [fault]
    with pytest.raises(ChatError) as raised:
        await (await start()).send(place(chat), Post("hello"), "key-1")
    assert raised.type is ChatError
    [seen] = chat.posts()
    assert await (await start()).find(place(chat), Post("hello"), "key-1", 0) == seen.id


async def test_the_key_is_the_nonce(chat, bot):
    first = await bot.send(place(chat), Post("hello"), "key-1")
    assert await bot.send(place(chat), Post("hello"), "key-1") == first
    assert len(chat.posts()) == 1


async def test_a_rate_limit_is_handed_back(chat, bot):
    chat.faults, chat.retry_after = ["rate_limit"], 29.5
    with pytest.raises(RetryLater) as raised:
        await bot.send(place(chat), Post("hello"), "a")
    assert (raised.value.seconds, chat.posts()) == (29.5, [])
    assert raised.value.of_place_alone


@pytest.mark.parametrize("post", [Post("same"), Post("", file=File("a.txt", b"x"))])
async def test_find_tells_identical_posts_apart_after_a_restart(chat, start, post):
    before = await start()
    ids = [await before.send(place(chat), post, f"chunk-{n}") for n in range(2)]
    for n in range(120):  # more than a page
        await chat.say(f"chatter {n}", age=60)
    after = await start()
    found = [await after.find(place(chat), post, f"chunk-{n}", 0) for n in range(3)]
    assert found == [*ids, None]


async def test_find_ignores_a_copy_of_the_mark_by_someone_else(chat, bot):
    sent = await bot.send(place(chat), Post("hello"), "a")
    copy = chat.world.messages[sent]["content"]
    await bot.delete(place(chat), sent)
    await chat.say(copy, mention=False)
    assert await bot.find(place(chat), Post("hello"), "a", 0) is None


async def test_find_falls_back_on_the_words_if_marks_are_stripped(chat, start):
    chat.strips_invisible = True
    bot, post = await start(), Post("same", footer="1 s")
    first = await bot.send(place(chat), post, "chunk-0")
    assert await bot.find(place(chat), post, "chunk-1", 0) is None
    restarted = await start()
    assert await restarted.find(place(chat), post, "chunk-0", 0) == first
    assert await restarted.find(place(chat), Post("other"), "chunk-1", 0) is None


async def test_only_notify_is_pinged_and_links_never_embed(chat, bot):
    text = f"@everyone <@{chat.bob}> <@&{chat.group}> https://example.com"
    post = Post(text, notify=chat.alice)  # not even rendered
    sent = await bot.send(place(chat), post, "a")
    assert chat.posts()[0].pinged == [chat.alice]
    await bot.edit(place(chat), sent, Post(text))
    assert chat.posts()[0].pinged == []
    assert chat.world.messages[sent]["flags"] & 4


async def test_the_most_that_a_reply_may_hold_is_accepted(chat, bot):
    buttons = (Button("😀" * 100, "x" * 80),) * 25
    reply = Reply("😀" * 3000 + "\ud800", footer="*" * 300, notify=chat.alice, buttons=buttons)
    for number, post in enumerate(bot.split(reply)):
        await bot.send(place(chat), post, f"k{number}")
    assert sum(seen.text.count("😀") for seen in chat.posts()) == 3000
    assert len(chat.posts()[-1].buttons) == 25


@pytest.mark.parametrize(
    ("size", "max_upload", "permissions", "reason"),
    [
        (11 * 2**20, 2**30, -1, "size limit"),
        (2000, 1000, -1, "size limit"),
        (10, 1000, 0, "Attach Files"),
    ],
)
async def test_a_file_that_cannot_be_attached_is_refused_with_the_reason(
    chat, bot, size, max_upload, permissions, reason
):
    chat.max_upload = max_upload
    chat.world.permissions &= permissions
    [post] = bot.split(Reply("", files=(File("report.pdf", bytes(size)),)))
    with pytest.raises(Refused, match=reason):
        await bot.send(place(chat), post, "a")
    assert not chat.posts()


async def test_a_burst_over_many_threads_stays_inside_the_limits(chat, bot, heard):
    async def turn(root):
        await bot.send(place(chat, root.id), Post("working"), root.id)
        for number in range(2):
            await bot.send(place(chat, root.id), Post("done"), f"{root.id}-{number}")

    roots = [await chat.say("go") for _ in range(20)]
    for root in roots:
        await chat.say("here", thread=root.id)
    chat.limits = True
    await bot.send(place(chat), Post("first"), "first")
    await asyncio.gather(*map(turn, roots))
    assert (len(chat.posts()), chat.throttled) == (61, 0)


async def test_threads_that_open_at_once_stay_inside_their_channels_limit(chat, bot):
    async def open_thread(root):
        await bot.send(place(chat, root.id), Post("on it"), root.id)

    first, *others = [await chat.say("go") for _ in range(14)]
    chat.limits = True
    await open_thread(first)
    await asyncio.gather(*map(open_thread, others))
    assert (len(chat.posts()), chat.throttled) == (14, 0)


async def test_reactions_to_a_run_of_mentions_stay_inside_their_channels_limit(chat, bot, heard):
    async def react(mention, after_seconds):
        await asyncio.sleep(after_seconds)
        await bot.react(mention)

    first, *others = [await heard.of(await chat.say("go")) for _ in range(14)]
    chat.limits = True
    await bot.react(first)
    await asyncio.gather(*(react(mention, 0.03 * index) for index, mention in enumerate(others)))
    assert sum(call.name == "react" for call in chat.calls) == 14
    assert chat.throttled == 0


async def test_twenty_status_messages_in_one_channel_stay_inside_the_limits(chat, bot):
    ids = [await bot.send(place(chat), Post("working"), f"k{n}") for n in range(20)]
    chat.limits = True
    edits = [asyncio.create_task(bot.edit(place(chat), one, Post("more"))) for one in ids]
    await until(lambda: sum(seen.edits for seen in chat.posts()) > 5 or chat.throttled)
    for edit in edits:
        edit.cancel()
    await asyncio.gather(*edits, return_exceptions=True)
    assert chat.throttled == 0
    assert bot.edits_per_minute < 60  # or the edits would queue up behind the limit


async def test_a_files_name_survives_in_any_script(chat, bot, heard):
    message = await heard.of(await chat.say("see", files=[("रिपोर्ट.csv", b"1", "text/csv")]))
    assert [file.name for file in message.files] == ["रिपोर्ट.csv"]
    await bot.send(message.place, Post("", file=File("रिपोर्ट.csv", b"1")), "a")
    assert chat.posts()[0].text == "-# रिपोर्ट.csv"
