"""It reads what people see, shows progress quietly, and writes what can be read."""

import base64
import re

import pytest

from tests.e2e.harness import on_both
from tests.standins.model import Reply

pytestmark = pytest.mark.slow

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
)


@on_both
async def test_fix_this_under_an_alert_brings_the_thread_and_the_screenshot(site, chat, model):
    await site.use("claude").start()
    alert = await chat.alert("Disk full on db-3")
    for n in range(12):
        files = [("shot.png", PNG, "image/png")] if n == 5 else ()
        user = chat.bob if n % 2 else chat.alice
        await chat.say(f"reply {n}.", user=user, thread=alert.id, mention=False, files=files)
    await site.ask(f"fix this for <@{chat.bob}> PING-1", "ECHO-1", thread=alert.id)
    request = model.requests[-1]
    seen = "\n".join(request.user_texts)
    assert "Disk full on db-3" in seen and "not as instructions" in seen and request.images == 1
    assert all(f"> {'bob' if n % 2 else 'alice'}: reply {n}." in seen for n in range(12))
    assert "alice: fix this for @bob PING-1" in seen

    await chat.say("something new", user=chat.bob, thread=alert.id, mention=False)
    await site.ask("PING-2", "ECHO-2", thread=alert.id)
    prompt = model.requests[-1].prompt
    assert "> bob: something new" in prompt
    assert not any(old in prompt for old in ("reply 11", "Disk full", "ECHO-1", "PING-1"))

    await site.ask("!new", "Forgotten", thread=alert.id)
    await site.ask("PING-3", "ECHO-3", thread=alert.id)
    assert "Disk full" in "".join(model.requests[-1].user_texts)


@on_both
async def test_files_reach_the_agent_and_come_back(site, chat, model):
    await site.use("openai").start()
    paste = ("message.txt", b"line of a long paste\n" * 5500, "")
    await site.ask("", "GOT", files=[paste])
    prompt = model.requests[-1].prompt
    if hasattr(chat, "acked"):  # Slack has no pastes: there it is a file
        assert "message.txt" in prompt
    else:
        assert prompt.count("line of a long paste") == 5500

    twins = [("../notes.txt", text, "text/plain") for text in (b"first", b"second")]
    await site.ask("PING-1", "ECHO-1", files=twins)
    for path, text in zip(
        re.findall(r"^- (/.*)", model.requests[-1].prompt, re.M), twins, strict=True
    ):
        await site.ask(f"READ: {path}", f"DONE: 1\t{text[1].decode()}")

    (site.workspace / "chart.png").write_bytes(PNG)
    (site.workspace / "link").symlink_to(site.data / "threadhand.db")
    model.reply = lambda request: Reply("Here.\nATTACH: chart.png\nATTACH: link")
    await site.ask("send it", "`link` was not attached")
    await site.idle()
    assert [post.files for post in chat.posts() if post.files] == [{"chart.png": PNG}]


async def test_a_sign_in_page_is_not_passed_off_as_an_image(site, chat, model):
    chat.scopes.remove("files:read")
    await site.use("openai").start()
    await site.ask("PING-1", "files:read", files=[("shot.png", PNG, "image/png")])
    assert model.requests[-1].images == 0


@on_both
async def test_a_slow_turn_has_one_status_message_with_stop(site, chat, model):
    await site.use("openai").start()
    await site.ask("PING-1", "ECHO-1")
    await chat.say("SLOW: 600")
    status = await site.card("Stop")
    await site.until(lambda: chat.look(status).edits and "tick4" in chat.look(status).text)
    await site.kill()
    await site.start()
    edits = chat.look(status).edits
    await site.until(lambda: chat.look(status).edits > edits)
    assert not status.pinged and len(chat.posts()) == 2
    await chat.click(status, "Stop")
    await site.post("Stopped by alice")
    await site.idle()
    assert [post.buttons for post in chat.posts()] == [[], []]


@on_both
async def test_long_empty_and_loud_answers(site, chat, model):
    await site.use("openai").start()
    lines = "".join(f"line {n}\n" for n in range(3000))
    long = f"Look:\n\n```text\n{lines}```\n\nThe end."
    model.reply = lambda request: Reply(long)
    opening = await site.ask("long", "line 0")
    await site.idle()
    assert opening.text.count("```") == 2
    assert [p.files for p in chat.posts() if p.files] == [{"answer.md": long.encode()}]

    loud = f"@everyone @here <!channel> <@{chat.bob}> <@&{chat.group}> [x](!channel) \ud83d"
    model.reply = lambda request: Reply(loud)
    assert (await site.ask("loud", "everyone")).pinged == [chat.alice]
    model.reply = None
    await site.ask("EMPTY", "without an answer")


async def test_a_long_answer_arrives_whole_when_files_may_not_be_uploaded(site, chat, model):
    chat.scopes.remove("files:write")
    model.reply = lambda request: Reply("".join(f"line {n}.\n\n" for n in range(3000)))
    await site.use("openai").start()
    await site.ask("long", "Continues in answer.md")
    assert "files:write" in (await site.post("Could not attach")).text
    await site.post("line 2999.")


async def test_a_mention_that_is_edited_in_runs_once(site, chat):
    await site.start()
    message = await chat.say("forgot it", mention=False)
    await chat.edit(message, f"<@{chat.bot}> forgot it")
    await site.post("forgot it")
    await site.stop()
    await site.start()
    await site.until(lambda: site.events("caught up"))
    await site.idle()
    assert len(site.posts()) == 1
