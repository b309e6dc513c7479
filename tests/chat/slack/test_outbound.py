"""Whom a post on Slack notifies, what it shows, and where it is refused."""

import html

import pytest

from gateway.chat.slack import SlackPlatform, mrkdwn
from gateway.model.chat import Place, Post
from gateway.model.chat_errors import Detour, NotAllowedHere, Refused
from gateway.model.runner import File
from tests.chat.recording import connected
from tests.standins.slack import APP_TOKEN, BOT_TOKEN, FakeSlack

LAYOUTS = {"markdown": set(), "sections": {"markdown"}, "text": {"markdown", "section"}}
UPLOAD = Post("", file=File("a.txt", b"text"))
ANSWER = """\
## The **fix**

**Done**, in `a<b`: see [the docs](https://e.com/?a&b) and __init__.py, *not* ~~this~~ 2 * 3.

> quoted
- one
  * two

---

| name | n |
|---|--:|
| **a<b** | 1 |

```py
# keep **kwargs &amp;
```"""


@pytest.fixture
async def chat():
    async with FakeSlack() as chat:
        yield chat


@pytest.fixture
async def rig(chat):
    url = chat.env["SLACK_API_URL"]
    platform = SlackPlatform(bot_token=BOT_TOKEN, app_token=APP_TOKEN, api_url=url)
    async with connected(chat, platform) as rig:
        yield rig


@pytest.fixture(params=LAYOUTS)
def every_layout(request, chat):
    chat.rejected_blocks = LAYOUTS[request.param]


@pytest.mark.usefixtures("every_layout")
async def test_only_slacks_people_and_groups_are_notified_as_well(chat, rig):
    others = ("*", "123456789012345678", "here", "U1><!channel")
    entries = (chat.bob, *others, chat.group, chat.alice)
    (seen,) = await rig.reply("May it?", notify=chat.alice, also_notify=entries)
    assert seen.pinged == [chat.alice, chat.bob, chat.group]
    assert f"<!subteam^{chat.group}>" in seen.text and seen.text.count(chat.alice) == 1


async def test_an_upload_notifies_them_too_and_a_dm_does_not(chat, rig):
    (upload,) = await rig.reply("", files=(UPLOAD.file,), also_notify=(chat.group,))
    (in_dm,) = await rig.reply("hi", Place("slack", chat.dm), also_notify=(chat.group,))
    assert (upload.pinged, in_dm.pinged) == ([chat.group], [])


async def test_a_crowd_to_notify_does_not_cost_the_longest_post_its_layout(chat, rig):
    crowd = tuple(f"S{number:010}" for number in range(300))
    await rig.reply("x" * 11_500, footer="y" * 200, also_notify=crowd)
    assert [method for method, _ in chat.calls].count("chat.postMessage") == 1


@pytest.mark.parametrize("post", [Post("hello"), UPLOAD], ids=["text", "upload"])
@pytest.mark.parametrize(
    ("code", "in_thread", "detour"),
    [
        ("restricted_action", True, Detour.DM),
        ("restricted_action_read_only_channel", False, Detour.DM),
        ("not_in_channel", False, Detour.DM),
        ("channel_not_found", False, Detour.DM),
        ("is_archived", True, Detour.DM),
        ("posting_to_channel_denied", True, Detour.DM),
        ("restricted_action_thread_only_channel", False, Detour.THREAD),
        ("restricted_action_non_threadable_channel", True, Detour.CHANNEL),
        ("restricted_action_thread_locked", True, Detour.CHANNEL),
        ("cannot_reply_to_message", True, Detour.CHANNEL),
    ],
)
async def test_a_refused_place_names_a_detour_that_works(chat, rig, post, code, in_thread, detour):
    thread = rig.thread(await chat.say("root"))
    chat.refusals[chat.channel] = code
    with pytest.raises(NotAllowedHere) as refusal:
        await rig.platform.send(thread if in_thread else rig.channel, post, "k")
    assert (refusal.value.detour, chat.posts()) == (detour, [])

    places = {"thread": thread, "channel": rig.channel, "dm": Place("slack", chat.dm)}
    await rig.platform.send(places[detour], post, "k")
    assert len(chat.posts()) == 1


async def test_a_detour_never_leads_back_to_the_refused_place(chat, rig):
    chat.errors["chat.postMessage"].append("cannot_reply_to_message")
    with pytest.raises(NotAllowedHere) as refusal:
        await rig.reply("hello")
    assert refusal.value.detour is Detour.DM


async def test_what_administrators_have_suspended_gets_no_detour(chat, rig):
    chat.refusals[chat.channel] = "ekm_access_denied"
    with pytest.raises(Refused) as refusal:
        await rig.reply("hello")
    assert not isinstance(refusal.value, NotAllowedHere)


def notification(chat):
    return next(reversed(chat.messages.values()))["text"]


@pytest.mark.usefixtures("every_layout")
@pytest.mark.parametrize("text", ["&amp;lt;", "&lt;b&gt; is <b>", "&#60; &copy; AT&T && b"])
async def test_entities_show_as_written(chat, rig, text):
    (seen,) = await rig.reply(text)
    assert html.unescape(seen.text) == html.unescape(notification(chat)) == text


async def test_an_address_keeps_its_query(rig):
    text = "[a](https://e.com/?a=1&copy;b) https://e.com/?a&b;c"
    assert (await rig.reply(text))[0].text == text


async def test_a_notification_is_plain_text_with_the_mention(chat, rig):
    await rig.reply(ANSWER, notify=chat.alice, also_notify=(chat.group,), footer="3 s")
    assert notification(chat).split("\n") == [
        f"<@{chat.alice}> <!subteam^{chat.group}> The fix",
        "Done, in a&lt;b: see the docs and __init__.py, not this 2 * 3.",
        "quoted",
        "• one",
        "  • two",
        "name · n",
        "a&lt;b · 1",
        "# keep **kwargs &amp;amp;",
    ]


@pytest.mark.parametrize("layout", ["sections", "text"])
async def test_the_plainer_layouts_are_in_slacks_own_markup(chat, rig, layout):
    chat.rejected_blocks = LAYOUTS[layout]
    (seen,) = await rig.reply(ANSWER)
    assert seen.text.split("\n\n") == [
        "*The fix*",
        "*Done*, in `a&lt;b`: see <https://e.com/?a&amp;b|the docs> and __init__.py, "
        "_not_ ~this~ 2 * 3.",
        "&gt; quoted\n• one\n  • two",
        "```\nname | n\n-----+--\na&lt;b  | 1\n```",
        "```\n# keep **kwargs &amp;amp;\n```",
    ]


def test_a_section_is_cut_outside_links_and_entities():
    link = "<https://e.com|a b>"
    assert mrkdwn.sections("words [a b](https://e.com)", 24) == ["words ", link]
    assert mrkdwn.sections("a&&&", 10) == ["a&amp;", "&amp;&amp;"]


@pytest.mark.usefixtures("every_layout")
async def test_no_layout_lets_the_text_ping_anyone(chat, rig):
    tricks = [
        *("<!channel>", "`<!here>`", "&lt;!here&gt;", "&#60;@U0BOB&#62;", r"\<@U0BOB\>"),
        *("<**!here**>", "@**here**", "[a](!channel)", "[a](@U0BOB)", "![a](!here)"),
        *("[a](<!subteam^S0GROUP>)", "[> <!here](https://e.com)", "\n```\n<!everyone>\n```"),
        *("\n\n[a](\\!channel)", "[a](\n!here)", "[a](\n  @U0BOB)"),
    ]
    (seen,) = await rig.reply(" ".join(tricks), notify=chat.alice, footer="<!here>")
    assert seen.pinged == [chat.alice]


@pytest.mark.parametrize("rejected", [set(), {"markdown"}])
async def test_a_bug_in_converting_costs_no_text(chat, rig, monkeypatch, rejected):
    monkeypatch.setattr(mrkdwn, "read_blocks", lambda _: 1 / 0)
    chat.rejected_blocks = rejected
    (seen,) = await rig.reply("**Done** <!here>")
    assert "Done" in seen.text and seen.pinged == []
