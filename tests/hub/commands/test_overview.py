"""`!status all`, and the same on a page that only one person sees."""

import re
from dataclasses import replace

import pytest

from backends.types import ErrorKind, Question
from tests.hub.harness.chat import ALICE, BOB, CAROL, DM, GENERAL, GUEST, RANDOM, Chat, thread_of
from tests.hub.harness.clock import DAY
from tests.hub.harness.console import Console
from tests.hub.harness.faults import ALWAYS
from tests.hub.harness.runner import command, cost
from tests.hub.harness.seams import ChatError, Place, PullState

SECRET = Place("chat", "CSECRET")
BOBS_DM = Place("chat", "DBOB1")
DM_SHOWS_MORE = "This is what everyone here may see. In a DM with me, `!status all` shows more."
NOTHING = "Nothing is running, waiting or unmerged."


def without_links(text):
    return re.sub(r"\[(.*?)\]\(https://chat\S+\)", r"\1", text).replace("\\#", "#")


async def overview(chat, place=DM, **details):
    return without_links(await chat.ask("!status all", place=place, **details))


async def shown(chat, **details):
    return set(re.findall(r"^- slow (\w+)", await overview(chat, **details), re.MULTILINE))


async def page(chat, user=ALICE):
    return (await chat.connection.listener.overview(user, chat.dm_of(user))).text


def channels(chat, count):
    added = [Place("chat", f"CROOM{number}") for number in range(count)]
    chat.channels += added
    return added


async def test_each_kind_of_wait_has_its_row_and_the_askers_come_first(hub, chat, clock, runner):
    rooms = channels(chat, 7)
    await hub.start(approvers=f"{BOB},{CAROL}", admins=CAROL, channels={rooms[3]: {"budget": 1}})
    await chat.say("slow deploy", place=rooms[0])
    await runner.last.ask(command("make deploy"))
    await chat.say("slow choice", place=rooms[1])
    await runner.last.ask(Question("Which one?"))
    await chat.say("slow marathon", place=rooms[2], by=BOB)
    await runner.last.finish(is_error=True, error_kind=ErrorKind.MAX_TURNS)
    await chat.say("slow and dear", place=rooms[3])
    await runner.last.finish(charges=cost(2))
    await chat.say("one more", place=rooms[3])
    await chat.say("!handoff", place=rooms[4], by=BOB)
    await chat.say("after the terminal", place=rooms[4])
    await chat.say("slow build", place=rooms[5], by=CAROL)
    await chat.say(f"then tell <@{ALICE}>", place=rooms[5], by=BOB)
    await chat.say("slow fix", place=rooms[6])
    await runner.last.finish(changed=("a.py", "b.py"))
    await clock.leap(310)

    assert (await overview(chat)).splitlines() == [
        "**Waiting for you**",
        "- slow choice · alice in #room1 · has waited 5 min for you to answer a question",
        "",
        "**Waiting for someone else**",
        "- slow deploy · alice in #room0 · has waited 5 min for bob or carol to approve a step",
        "- one more · alice in #room3 · has waited 5 min for an admin to lift a budget",
        "- slow marathon · bob in #room2 · has waited 5 min for bob to let it go on",
        "- after the terminal · alice in #room4 · has waited 5 min for bob to `!resume` from a "
        "terminal",
        "",
        "**Running or queued**",
        "- slow build · carol in #room5 · running for 5 min",
        "- then tell @alice · bob in #room5 · queued for 5 min",
        "",
        "**Finished, not merged**",
        "- slow fix · alice in #room6 · changed 2 files 5 min ago, in no pull request yet",
    ]
    for_carol = without_links(await page(chat, CAROL)).split("\n\n")[0]
    assert re.findall(r"^- (.+?) ·", for_carol, re.MULTILINE) == ["slow deploy", "one more"]


async def test_a_row_links_to_its_request_and_keeps_its_text_as_text(hub, chat):
    await hub.start(gitea_url="https://forge.example", gitea_token="hunter2hunter2hunter2")
    asked = await chat.say(f"slow [a](b) {'x' * 35} hunter2hunter2hunter2")
    for text in (await chat.ask("!status ALL.", place=DM), await page(chat)):
        assert r"- [slow \[a\](b) xxx" in text and "hunter" not in text
        assert f"](https://chat.example.com/CGENERAL/{asked.id}) · alice" in text


async def test_work_is_unmerged_until_it_is_undone_merged_or_old(hub, chat, clock, runner):
    async def work(text, **outcome):
        runner.outcome = outcome
        await clock.advance(1)
        await chat.say(text)

    await hub.start()
    await work("a mistake", changed=("a.py",))
    await work("!undo", changed=("a.py",))
    assert await overview(chat) == NOTHING

    pull = hub.forge.add(12)
    await work("add a cache", changed=("a.py",))
    await work("and a test", changed=("b.py",))
    await work("!pr", published=pull.push("ours", is_new=True))
    assert (await overview(chat)).splitlines()[1:] == [
        f"- add a cache · alice in #general · [pull request 12]({pull.link.url}) is open, "
        "pushed 0 s ago"
    ]
    pull.change(state=PullState.MERGED)
    await clock.advance(120)
    assert await overview(chat) == NOTHING

    await work("something new", changed=("c.py",))
    await clock.leap(13 * DAY)
    assert "something new · alice in #general · changed 1 file 13 days ago" in await overview(chat)
    await clock.leap(2 * DAY)
    assert await overview(chat) == NOTHING


async def test_a_push_to_a_pull_request_of_another_conversation_counts(hub, chat, clock, runner):
    await hub.start()
    pull = hub.forge.add(12)
    for place in (GENERAL, RANDOM):
        runner.outcome = {"changed": ("a.py",)}
        await chat.say(f"see https://example.com/{place.channel}", place=place)
        await clock.advance(1)
        runner.outcome = {"published": pull.push(place.channel)}
        await chat.say("!pr", place=place)
        await clock.advance(1)
    (row,) = (await overview(chat)).splitlines()[1:]
    assert row.startswith("- see example.com/CRANDOM · alice in #random · [pull request 12]")


@pytest.fixture
async def everywhere(hub, chat):
    """A request runs in two public channels, in alice's private one, and in two DMs."""
    chat.channels += [SECRET, BOBS_DM]
    chat.private_channels[SECRET] = {ALICE}
    await hub.start(allowed_users=f"*,{GUEST}")
    for place in (GENERAL, RANDOM, SECRET, DM):
        await chat.say(f"slow {place.channel[1:].lower()}", place=place)
    await chat.say("slow bob", place=BOBS_DM, by=BOB, direct=True)


@pytest.mark.usefixtures("everywhere")
class TestWhoSeesWhat:
    async def test_in_private_it_is_all_that_the_asker_may_see(self, chat):
        theirs = {"general", "random", "secret", "alice"}
        assert await shown(chat) == theirs
        assert await shown(chat, place=GENERAL, is_private=True) == theirs
        assert without_links(await page(chat)) == await overview(chat)
        assert await shown(chat, place=BOBS_DM, by=BOB, direct=True) == {"general", "random", "bob"}

    async def test_a_channel_sees_its_own_and_the_public_ones(self, chat):
        assert await shown(chat, place=GENERAL) == {"general", "random"}
        assert await shown(chat, place=SECRET) == {"general", "random", "secret"}
        assert (await overview(chat, GENERAL)).endswith(DM_SHOWS_MORE)

    async def test_guests_see_nothing_of_another_channel(self, chat):
        assert await shown(chat, place=RANDOM, by=GUEST) == {"random"}
        chat.channels_with_guests.add(GENERAL)
        assert await shown(chat, place=GENERAL) == {"general"}

    async def test_a_channel_that_may_have_guests_sees_only_itself(self, chat):
        chat.faults.fail("has_guests", ChatError("internal_error"), times=ALWAYS)
        assert await shown(chat, place=GENERAL) == {"general"}

    async def test_one_server_sees_nothing_of_another(self, chat):
        chat.spaces = {GENERAL: "one", RANDOM: "two"}
        assert await shown(chat, place=GENERAL) == {"general"}
        assert await shown(chat) >= {"general", "random"}

    @pytest.mark.parametrize("error", [ChatError("internal_error"), None])
    async def test_a_channel_that_cannot_be_looked_up_is_counted(self, chat, clock, error):
        chat.faults.fail("view_of", error, place=RANDOM, times=ALWAYS)
        chat.faults.fail("link_to", error, place=GENERAL, times=ALWAYS)
        await chat.say("!status all", place=DM)
        await clock.advance(11)
        text = chat.last.text
        assert "- slow general · " in text and "- [slow secret](" in text and "random" not in text
        assert text.endswith("Left out: 1 in channels that I could not check.")


async def test_a_private_thread_is_shown_only_in_itself_and_to_its_members(hub, chat):
    await hub.start()
    thread = thread_of(await chat.say("!task slow hidden"))
    chat.private_threads[thread] = {ALICE}
    assert await shown(chat, place=GENERAL) == set()
    assert "hidden" not in await page(chat, BOB)
    assert await shown(chat) == await shown(chat, place=thread) == {"hidden"}


async def test_a_repository_is_shown_only_to_its_users(hub, chat):
    repositories = {"api": {"url": "https://forge.example/team/api.git", "users": [ALICE]}}
    await hub.start(repositories=repositories, channels={GENERAL: {"repository": "api"}})
    await chat.say("slow api")
    assert await shown(chat) == await shown(chat, place=GENERAL) == {"api"}
    assert await shown(chat, place=RANDOM) == set()
    assert await page(chat, BOB) == NOTHING


async def test_an_approver_is_reminded_of_a_card_from_a_dm_without_its_request(hub, chat, runner):
    await hub.start(approvers=BOB)
    await chat.say("slow and confidential", place=DM)
    await runner.last.ask(command("make"))
    copy = chat.posts(chat.dm_of(BOB))[-1]
    link = f"https://chat.example.com/{copy.place.channel}/{copy.id}"
    assert (await page(chat, BOB)).splitlines() == [
        "**Waiting for you**",
        f"- [Run make]({link}) · for alice · has waited 0 s for you to approve it",
    ]
    assert "alice" not in await overview(chat, GENERAL, by=BOB)
    assert await page(chat, CAROL) == NOTHING


async def test_another_platforms_requests_are_not_shown(hub, chat, clock):
    other = Chat(clock, "other", first_id=500)
    hub.chats.append(other)
    await hub.start()
    await other.say("slow elsewhere")
    assert await overview(chat) == NOTHING
    assert await shown(other, place=replace(DM, platform="other")) == {"elsewhere"}


async def test_a_busy_install_costs_a_bounded_answer_and_few_requests(hub, chat):
    await hub.start()
    for room in channels(chat, 40):
        await chat.say("slow work", place=room)
    chat.faults.calls.clear()
    lines = (await overview(chat)).splitlines()
    assert lines[5:] == ["- and 26 more", "", "Left out: 10 in channels that I could not check."]
    assert len(chat.faults.times_of("view_of")) == 30
    assert len(chat.faults.times_of("link_to")) == 4


async def test_the_page_tells_a_stranger_only_how_to_get_access(hub, chat):
    await hub.start(allowed_users=ALICE, allowed_channels=GENERAL.channel)
    await chat.say("slow work")
    assert "slow work" in await page(chat)
    assert await page(chat, BOB) == (
        "You are not allowed to use this bot. To get access, ask its operator to add "
        f"`{BOB}` to `ALLOWED_USERS`."
    )


async def test_a_terminal_is_private(hub, chat):
    hub.console = Console()
    await hub.start()
    await chat.say("slow work", place=DM)
    assert await overview(chat, GENERAL) == (
        "**Running or queued**\n- slow work · alice in a DM · running for 0 s"
    )


@pytest.mark.parametrize(
    ("progress", "standing"),
    [
        ({"blocked": "No worker is there."}, "has waited 0 s for a machine or its files"),
        ({"is_retrying": True}, "started 0 s ago, and waits for its model"),
    ],
)
async def test_a_run_that_is_held_up_says_by_what(hub, chat, runner, progress, standing):
    await hub.start()
    await chat.say("slow work")
    await runner.last.show(**progress)
    assert standing in await overview(chat)
    await runner.last.show(blocked="", is_retrying=False)
    assert "running for 0 s" in await overview(chat)


API_FOR_ALICE = {
    "repositories": {"api": {"url": "https://forge.example/team/api.git", "users": [ALICE]}},
    "channels": {GENERAL: {"repository": "api"}},
}


@pytest.mark.parametrize("closed", [API_FOR_ALICE, {"allowed_users": ALICE}], ids=["repo", "bot"])
async def test_an_approver_who_is_no_user_sees_each_card_and_no_more(hub, chat, runner, closed):
    chat.channels.append(BOBS_DM)
    await hub.start(approvers=BOB, **closed)
    await chat.say("slow and confidential")
    await runner.last.ask(command("make"))
    await runner.last.ask(command("make deploy"))
    expected = [
        "**Waiting for you**",
        "- Run make deploy · for alice · has waited 0 s for you to approve it",
        "- Run make · for alice · has waited 0 s for you to approve it",
    ]
    assert without_links(await page(chat, BOB)).splitlines() == expected
    assert (await overview(chat, BOBS_DM, by=BOB, direct=True)).splitlines() == expected
    assert "make" not in await page(chat, CAROL)


async def test_an_approver_who_is_no_user_gets_no_other_status(hub, chat, runner):
    chat.channels.append(BOBS_DM)
    await hub.start(approvers=BOB, allowed_users=ALICE)
    await chat.say("slow")
    await runner.last.ask(command("make"))
    assert "not allowed" in await chat.ask("!status", place=BOBS_DM, by=BOB, direct=True)


async def test_a_card_in_a_thread_that_is_closed_to_an_approver_is_not_listed(hub, chat, runner):
    await hub.start(approvers=BOB, **API_FOR_ALICE)
    thread = thread_of(await chat.say("!task slow hidden"))
    await runner.last.ask(command("make"))
    chat.private_threads[thread] = {ALICE}
    assert await page(chat, BOB) == NOTHING


async def test_the_cards_of_one_request_can_be_told_apart(hub, chat, runner):
    await hub.start(approvers=BOB)
    await chat.say("slow work")
    await runner.last.ask(command("make"))
    await runner.last.ask(Question("Rename it", is_plan=True))
    start = "- slow work · alice in #general · has waited 0 s for"
    assert without_links(await page(chat, BOB)).splitlines()[1:] == [
        f"{start} you to approve: Plan: Rename it",
        f"{start} you to approve: Run make",
    ]
    assert (await overview(chat)).splitlines()[1:] == [f"{start} bob to approve a step"]


async def test_the_askers_own_requests_are_the_last_to_be_left_out(hub, chat, clock):
    await hub.start()
    await chat.say("slow mine")
    for room in channels(chat, 4):
        await clock.advance(1)
        await chat.say("slow theirs", place=room, by=BOB)
    assert "mine" in await shown(chat)
