"""Who a name is, who sees a place, and how a person is reached."""

import asyncio

import pytest

from gateway.app import create_platforms
from gateway.chat.slack import views
from gateway.model.chat import Named, Place, Post
from gateway.model.chat_errors import ChatError, Detour, NotAllowedHere
from gateway.settings import Settings
from tests.chat.recording import connected
from tests.chat.slack.test_slack import calls, platform_for
from tests.standins.slack import APP_TOKEN, BOT_TOKEN


async def test_an_entry_names_a_person_a_group_or_nobody(chat, rig):
    chat.add_user("U0LEFT", "left", deleted=True)
    expected = {
        chat.alice: Named("alice", (chat.alice,)),
        chat.group: Named("oncall", (chat.bob,), is_group=True),
        **dict.fromkeys(["U0LEFT", "U0UNKNOWN", "S0UNKNOWN", "*", "112233445566778899"]),
    }
    assert {entry: await rig.platform.who_is(entry, rig.channel) for entry in expected} == expected


@pytest.mark.parametrize(
    ("variables", "config", "is_listed"),
    [
        ({}, "{}", False),
        ({"admins": "S0GROUP"}, "{}", True),
        ({}, "channels: {C0GENERAL: {approvers: [S0GROUP]}}", True),
        ({}, "repositories: {api: {url: 'https://example.com/a.git', users: [S0GROUP]}}", True),
    ],
)
async def test_groups_are_listed_only_if_one_has_rights(
    chat, tmp_path, variables, config, is_listed
):
    (tmp_path / "config.yaml").write_text(config)
    settings = Settings(
        slack_bot_token=BOT_TOKEN,
        slack_app_token=APP_TOKEN,
        slack_api_url=chat.env["SLACK_API_URL"],
        config_file=tmp_path / "config.yaml",
        allowed_users="*",
        environ={},
        **variables,
    )
    async with connected(chat, *create_platforms(settings)) as rig:
        bob = await rig.platform.person(chat.bob, rig.channel)
    assert bool(bob.groups) == bool(calls(chat, "usergroups.list")) == is_listed


@pytest.mark.parametrize(("tz", "expected"), [("Asia/Tokyo", "Asia/Tokyo"), (None, "")])
async def test_a_person_has_the_time_zone_of_their_profile(chat, rig, tz, expected):
    chat.add_user("U0FAR", "far", tz=tz)
    person = await rig.platform.person("U0FAR", rig.channel)
    assert (person.name, person.timezone) == ("far", expected)


async def test_a_bot_is_no_member_of_the_team(chat, rig):
    assert (await rig.platform.person(chat.other_bot, rig.channel)).outsider


@pytest.mark.parametrize(
    ("details", "user", "is_member", "expected"),
    [
        ({}, "U0BOB", False, ("#general", True, True, False)),
        ({}, "U0GUEST", False, ("a channel", False, True, False)),
        ({}, "U0GUEST", True, ("#general", True, True, True)),
        ({"is_private": True}, "U0BOB", False, ("a private channel", False, False, False)),
        ({"is_private": True}, "U0BOB", True, ("#general", True, False, False)),
        ({"is_mpim": True}, "U0BOB", False, ("a group DM", False, False, False)),
        ({"is_mpim": True}, "U0BOB", True, ("a group DM", True, False, False)),
        ({"is_ext_shared": True}, "U0STRANGER", False, ("a channel", False, True, True)),
        ({"is_ext_shared": True}, "U0STRANGER", True, ("#general", True, True, True)),
    ],
)
async def test_who_sees_a_channel(chat, rig, details, user, is_member, expected):
    chat.page_size = 2
    chat.details[chat.channel] = details
    chat.channel_members[chat.channel] = [chat.alice, chat.bot] + [user] * is_member
    view = await rig.platform.view_of(rig.channel, user)
    has_guests = await rig.platform.has_guests(rig.channel)
    assert (view.name, view.is_open_to_them, view.is_public, has_guests) == expected


async def test_what_slack_does_not_tell_counts_as_closed_and_as_having_guests(chat, rig):
    view = await rig.platform.view_of(Place("slack", "C0GONE"), chat.alice)
    assert (view.is_open_to_them, view.is_public) == (False, False)
    chat.errors["users.list"].append("ratelimited")
    assert await rig.platform.has_guests(rig.channel)
    chat.errors["conversations.members"].append("fetch_members_failed")
    assert await rig.platform.has_guests(rig.channel)


async def test_a_dm_is_open_only_to_its_person(chat, rig):
    assert await rig.platform.dm_with(chat.alice) == Place("slack", chat.dm)
    for owner in (chat.alice, chat.bob):  # bob has no DM yet
        dm = await rig.platform.dm_with(owner)
        for user in (chat.alice, chat.bob):
            assert (await rig.platform.view_of(dm, user)).is_open_to_them == (user == owner)


async def test_a_first_dm_is_found_edited_and_deleted_after_a_restart(chat):
    async with connected(chat, platform_for(chat)) as rig:
        dm = await rig.platform.dm_with(chat.bob)
        chat.faults.append("commit_then_drop")
        with pytest.raises(ChatError):
            await rig.platform.send(dm, Post("a card", notify=chat.bob), "k")
    (seen,) = chat.posts()
    async with connected(chat, platform_for(chat)) as rig:
        assert await rig.platform.find(dm, Post("a card"), "k", 0) == seen.id
        await rig.platform.edit(dm, seen.id, Post("answered"))
        assert (seen.channel, chat.look(seen).text) == ("D0BOB", "answered")
        assert "D0BOB" in await rig.platform.link_to(dm, seen.id)
        await rig.platform.delete(dm, seen.id)
        assert chat.posts() == []


async def test_nothing_is_found_in_a_dm_that_was_never_opened(chat, rig):
    assert await rig.platform.find(await rig.platform.dm_with(chat.bob), Post("x"), "k", 0) is None


async def test_posting_is_checked_by_what_is_known_and_with_no_request(chat, rig):
    chat.details[chat.channel] = {"is_thread_only": True}
    chat.calls.clear()
    await rig.platform.check_posting(rig.channel)
    assert chat.calls == []
    await rig.platform.view_of(rig.channel, chat.alice)
    await rig.platform.check_posting(Place("slack", chat.channel, "1.000001"))
    with pytest.raises(NotAllowedHere) as refusal:
        await rig.platform.check_posting(rig.channel)
    assert refusal.value.detour is Detour.THREAD


async def test_the_thinking_status_is_shown_and_cleared_in_a_thread(chat, rig):
    root = await chat.say("root")
    await rig.platform.show_working(rig.channel, True)
    assert calls(chat, "assistant.threads.setStatus") == []
    await rig.platform.show_working(Place("slack", chat.channel, "1.000001"), True)  # it is gone
    await rig.platform.show_working(rig.thread(root), True)
    assert chat.statuses == {(chat.channel, root.id): "is thinking…"}
    await rig.platform.show_working(rig.thread(root), False)
    assert chat.statuses == {(chat.channel, root.id): ""}


@pytest.mark.parametrize("code", ["missing_scope", "not_allowed_token_type", "invalid_thread_ts"])
async def test_a_refused_thinking_status_is_not_asked_for_again(chat, rig, code):
    thread = rig.thread(await chat.say("root"))
    chat.errors["assistant.threads.setStatus"].append(code)
    for is_working in (True, True, False):
        await rig.platform.show_working(thread, is_working)
    assert len(calls(chat, "assistant.threads.setStatus")) == 1
    assert (await rig.hear("still there")).text == "still there"


async def test_a_reply_under_the_bots_post_says_whether_it_mentions_the_bot(rig):
    (own,) = await rig.reply("done")
    assert (await rig.hear("thanks", thread=own.id, mention=False)).only_by_thread
    assert not (await rig.hear("more", thread=own.id)).only_by_thread


async def test_a_view_of_a_public_channel_lists_nobody(chat, rig):
    """A card waits for its approvers' views, and a workspace may have thousands of people."""
    chat.calls.clear()
    await rig.platform.view_of(rig.channel, chat.alice)
    assert {method for method, _ in chat.calls} == {"conversations.info", "users.info"}


async def test_a_workspace_too_large_to_go_through_is_tried_once(chat, monkeypatch):
    monkeypatch.setattr(views, "_FRESH_SECONDS", 0)
    chat.page_size = 1
    for number in range(10):
        chat.add_user(f"U0MORE{number}", "more")
    async with connected(chat, platform_for(chat)) as rig:
        for _ in range(3):
            assert await rig.platform.has_guests(rig.channel)
    assert len(calls(chat, "users.list")) == 6


async def test_a_card_to_twenty_new_dms_lists_the_dms_once(chat, rig):
    """Slack allows fifty listings a minute."""
    people = [f"U0APPROVER{number}" for number in range(20)]
    for person in people:
        chat.add_user(person, "approver")
    for dm in await asyncio.gather(*map(rig.platform.dm_with, people)):
        sent = await rig.platform.send(dm, Post("a card"), f"key-{dm.channel}")
        await rig.platform.edit(dm, sent, Post("answered"))
    assert [post.text for post in chat.posts()] == ["answered"] * 20
    assert len(calls(chat, "users.conversations")) == 1


@pytest.mark.parametrize(
    ("named_people", "label", "shown"),
    [([], "|@oncall", "@oncall"), ([], "", "@group"), (["S0GROUP"], "", "@oncall")],
)
async def test_a_mention_of_a_group_lists_none_unless_one_has_rights(
    chat, named_people, label, shown
):
    elements = [{"type": "usergroup", "usergroup_id": chat.group}]
    section = {"type": "rich_text_section", "elements": elements}
    fields = {"user": chat.alice, "text": f"<!subteam^{chat.group}{label}>"}
    fields["blocks"] = [{"type": "rich_text", "elements": [section]}]
    async with connected(chat, platform_for(chat, named_people=named_people)) as rig:
        message = await rig.arrival(await chat.say_raw(fields))
        assert await rig.platform.readable(message.text, rig.channel) == shown
    assert bool(calls(chat, "usergroups.list")) == bool(named_people)


@pytest.mark.parametrize("code", ["no_permission", "is_archived"])
async def test_one_closed_channel_does_not_end_the_thinking_status_elsewhere(chat, rig, code):
    closed, other = rig.thread(await chat.say("one")), rig.thread(await chat.say("two"))
    chat.errors["assistant.threads.setStatus"].append(code)
    for thread in (closed, other):
        await rig.platform.show_working(thread, True)
    assert list(chat.statuses) == [(other.channel, other.thread)]


@pytest.mark.parametrize(("teams", "is_open"), [(["T0SISTER"], False), (["T0TEAM"], True)])
async def test_on_a_grid_a_public_channel_is_open_to_its_own_workspace(chat, teams, is_open):
    in_grid = {"enterprise_id": "E0GRID", "teams": teams}
    chat.add_user("W0CAROL", "carol", team_id="T0SISTER", enterprise_user=in_grid)
    on_its_own = await chat.auth_test({})

    async def on_a_grid(args):
        return on_its_own | {"enterprise_id": "E0GRID"}

    chat.auth_test = on_a_grid
    async with connected(chat, platform_for(chat)) as rig:
        assert not (await rig.platform.person("W0CAROL", rig.channel)).outsider
        assert (await rig.platform.view_of(rig.channel, "W0CAROL")).is_open_to_them == is_open


async def test_a_deactivated_person_has_left_and_a_guest_has_not(chat, rig):
    chat.add_user("U0LEFT", "left", deleted=True)
    assert (await rig.platform.person("U0LEFT", rig.channel)).has_left
    assert not (await rig.platform.person(chat.guest, rig.channel)).has_left
