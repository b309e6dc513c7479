"""`doctor --channel`, against stand-ins that keep or break each of our assumptions."""

import asyncio
import html

import pytest

from gateway.chat.discord import DiscordPlatform
from gateway.chat.slack.platform import SlackPlatform
from gateway.chat.slack.trial import SlackTrial
from gateway.chat.trial.steps import REPORT_IT, ChannelTrial
from gateway.cli.doctor.channel_trial import channel_named, report_on_channel, try_channel
from gateway.model.chat import Place
from gateway.model.chat_errors import ChatError, Refused
from gateway.settings import SettingsError, load_settings
from tests.standins.chat import until
from tests.standins.discord import FakeDiscord
from tests.standins.discord_api import BUCKETS
from tests.standins.discord_permissions import READ_HISTORY
from tests.standins.slack import FakeSlack
from tests.standins.slack_api import micros

ASKED_FOR = {"Post", "Read back our mark", "Edit", "Thread", "Table and code", "Buttons", "Upload"}
STANDINS = {"slack": FakeSlack, "discord": FakeDiscord}

on_slack = pytest.mark.parametrize("chat", ["slack"], indirect=True)
on_discord = pytest.mark.parametrize("chat", ["discord"], indirect=True)


@pytest.fixture(params=STANDINS)
async def chat(request):
    async with STANDINS[request.param]() as service:
        yield service


@pytest.fixture
def settings(chat, tmp_path):
    (tmp_path / "env").touch()
    return load_settings(tmp_path / "env", chat.env | {"DATA_DIR": str(tmp_path)})


@pytest.fixture
def trial(chat, settings, monkeypatch):
    monkeypatch.setattr(SlackTrial, "preview_seconds", 0)

    async def trial(channel=None):
        """Each check by its name."""
        report = await try_channel(settings, channel_named(channel or chat.channel, settings))
        return {check.name: check for check in report.checks}

    return trial


def not_ok(checks):
    return {name: check.state for name, check in checks.items() if check.state != "ok"}


async def test_a_sound_channel_passes_and_keeps_only_what_people_wrote(chat, trial):
    theirs = await chat.say("lunch?", mention=False)
    seen = []

    async def note(post):
        seen.append(post)

    chat.on_post = note
    checks = await trial()
    assert not_ok(checks) == {}
    assert checks.keys() > ASKED_FOR | {"History", "Delete"}
    assert any(post.thread for post in seen) and any(post.files for post in seen)
    assert not any(post.pinged for post in seen)
    assert chat.posts() == [] and chat.look(theirs).text == "lunch?"
    assert not chat.connected  # a socket would take events from a running daemon


async def test_a_dm_can_be_tried(chat, trial):
    assert not_ok(await trial(chat.dm)) == {}
    assert chat.posts() == []


async def test_a_rate_limit_is_waited_out(chat, trial):
    chat.faults, chat.retry_after = ["rate_limit"], 0.01
    assert not_ok(await trial()) == {}


async def test_a_post_whose_response_was_lost_is_removed_too(chat, trial):
    chat.faults = [None, None, "commit_then_5xx"]
    assert not_ok(await trial()) == {"Table and code": "fail"}
    assert chat.posts() == []


async def test_it_tidies_up_when_it_is_interrupted(chat, trial):
    async def hold_the_third(post):
        if len(chat.posts()) == 3:
            await asyncio.Future()

    chat.on_post = hold_the_third
    running = asyncio.create_task(trial())
    await until(lambda: len(chat.posts()) == 3)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert chat.posts() == []


async def test_an_interruption_does_not_cut_the_tidying_short(chat, trial, monkeypatch):
    tidy_up = ChannelTrial._tidy_up

    async def interrupted(self):
        running.cancel()
        return await tidy_up(self)

    monkeypatch.setattr(ChannelTrial, "_tidy_up", interrupted)
    running = asyncio.create_task(trial())
    with pytest.raises(asyncio.CancelledError):
        await running
    assert chat.posts() == []


@on_slack
async def test_a_post_that_arrives_after_the_interruption_is_removed(chat, trial, monkeypatch):
    post_message, find = chat.chat_postMessage, SlackPlatform.find
    was_sought = asyncio.Event()

    async def arrive_late(args):
        running.cancel()
        await was_sought.wait()
        return await post_message(args)

    async def find_and_note(*arguments):
        try:
            return await find(*arguments)
        finally:
            was_sought.set()

    monkeypatch.setattr("gateway.chat.slack.posting.HISTORY_LAG_SECONDS", 0)
    monkeypatch.setattr(SlackPlatform, "find", find_and_note)
    chat.chat_postMessage = arrive_late
    running = asyncio.create_task(trial())
    with pytest.raises(asyncio.CancelledError):
        await running
    assert "chat.delete" in [call[0] for call in chat.calls] and chat.posts() == []


@on_discord
@pytest.mark.parametrize(("error", "left"), [(ChatError("502"), 0), (Refused("403"), 1)])
async def test_a_deletion_that_fails_once(chat, trial, monkeypatch, error, left):
    delete, errors = DiscordPlatform.delete, [error]

    async def fail_once(*arguments):
        if errors:
            raise errors.pop()
        await delete(*arguments)

    monkeypatch.setattr(DiscordPlatform, "delete", fail_once)
    assert not_ok(await trial()) == ({"Delete": "fail"} if left else {})
    assert len(chat.posts()) == left and chat.world.threads(archived=False) == []


@on_discord
async def test_an_answer_of_an_unforeseen_shape_fails_only_its_step(chat, trial):
    async def drop_labels(post):
        for row in chat.world.messages[post.id]["components"]:
            row["components"][0].pop("label")

    chat.on_post = drop_labels
    checks = await trial()
    assert not_ok(checks) == {"Buttons": "fail"} and "KeyError" in checks["Buttons"].detail


@pytest.mark.parametrize(
    ("chat", "hangs"),
    [
        ("slack", "gateway.chat.slack.platform.SlackPlatform.login"),
        ("discord", "gateway.chat.discord.directory.DiscordDirectory.info"),
    ],
    indirect=["chat"],
)
async def test_a_service_that_hangs_before_the_first_post(trial, monkeypatch, hangs):
    monkeypatch.setattr(hangs, lambda *arguments: asyncio.Future())
    monkeypatch.setattr(ChannelTrial, "preparing_seconds", 0.5)
    (check,) = (await asyncio.wait_for(trial(), 5)).values()
    assert (check.name, check.state) == ("Connect", "fail") and check.fix


@on_discord
async def test_discord_withholding_history_is_no_matter_for_a_bug_report(chat, trial, monkeypatch):
    monkeypatch.setattr(ChannelTrial, "patience_seconds", 0)
    chat.overwrite(chat.channel, chat.bot, deny=READ_HISTORY)
    checks = await trial()
    assert "Read Message History" in checks["Read back our mark"].detail
    assert [name for name, check in checks.items() if check.fix == REPORT_IT] == []
    assert chat.posts() == []


async def test_a_service_that_hangs_ends_the_trial_in_time(chat, trial, monkeypatch):
    monkeypatch.setattr(ChannelTrial, "steps_seconds", 0.5)
    chat.on_post = lambda post: asyncio.Future()
    checks = await trial()
    assert (checks["Post"].state, checks["Post"].detail) == ("fail", "no answer in time")
    assert chat.posts() == []


async def test_a_channel_that_is_not_there_gets_one_row_and_a_fix(chat, trial):
    chat.remove_channel(chat.other_channel)
    (check,) = (await trial(chat.other_channel)).values()
    assert check.state == "fail" and "in this channel" in check.fix


async def test_a_revoked_token_is_named(chat, trial):
    await chat.revoke()
    (check,) = (await trial()).values()
    assert check.state == "fail" and "token" in check.detail.lower()


@on_discord
async def test_the_report_shows_no_token_that_an_error_quotes(chat, settings, monkeypatch, capsys):
    token = chat.env["DISCORD_BOT_TOKEN"]

    async def quote_the_token(*arguments):
        raise ValueError(f"bad header: Bot {token}")

    monkeypatch.setattr("gateway.cli.loading.configure_logging", lambda settings: None)
    monkeypatch.setattr(DiscordPlatform, "edit", quote_the_token)
    channel = Place("discord", chat.channel)
    assert await asyncio.to_thread(report_on_channel, settings, channel) == 1
    report = capsys.readouterr().out
    assert "bad header" in report and token not in report


@on_slack
async def test_slack_loses_the_file_too(chat, trial):
    await trial()
    assert (await chat.files_list({}))["files"] == []


@on_slack
async def test_slack_refusing_our_layout_or_fetching_a_preview_is_reported(chat, trial):
    chat.unfurls_edits = True
    assert not_ok(await trial()) == {"No link preview after an edit": "warn"}
    chat.unfurls_edits, chat.rejected_blocks = False, {"markdown"}
    assert not_ok(await trial()) == {
        "Table and code": "warn",
        "Two tables, empty cells, a long heading": "warn",
    }


@on_slack
async def test_slack_showing_a_post_late_is_reported(chat, trial, monkeypatch):
    monkeypatch.setattr("gateway.chat.slack.trial.HISTORY_LAG_SECONDS", 0)
    checks = await trial()
    assert not_ok(checks) == {"Read back our mark": "warn"}
    assert "before it posts again" in checks["Read back our mark"].detail


@on_slack
async def test_slack_dropping_our_marks_is_reported(chat, trial):
    async def drop_marks(post):
        for message in chat.messages.values():
            message.pop("metadata", None)
            for block in message["blocks"]:
                block.pop("block_id", None)

    chat.on_post = drop_marks
    assert not_ok(await trial()) == {"Read back our mark": "fail", "An upload's mark": "warn"}
    assert chat.posts() == []


@on_slack
@pytest.mark.parametrize("decodes_code", [False, True])
async def test_expanded_markdown_shows_what_became_of_entities(chat, trial, decodes_code):
    def expanded(markdown):
        prose, _, code = markdown.partition("```")
        text = html.unescape(prose) + (html.unescape(code) if decodes_code else code)
        section = {"type": "rich_text_section", "elements": [{"type": "text", "text": text}]}
        return [{"type": "rich_text", "elements": [section]}, {"type": "table", "rows": []}]

    async def expand(post):
        blocks = chat.messages[post.channel, micros(post.id)]["blocks"]
        if blocks[0]["type"] == "markdown":
            blocks[:1] = expanded(blocks[0]["text"])

    chat.on_post = expand
    checks = await trial()
    assert checks["Entities in text"].detail == "shown as written"
    assert not_ok(checks) == ({"Table and code": "warn"} if decodes_code else {})


@on_slack
async def test_slack_completing_an_upload_twice_is_reported(chat, trial):
    assert "file_not_found" in (await trial())["An upload is completed once"].detail
    complete = chat.files_completeUploadExternal

    async def take_it_again(args):
        return await complete(args) if "channel_id" in args else {}

    chat.files_completeUploadExternal = take_it_again
    assert not_ok(await trial()) == {"An upload is completed once": "warn"}


@on_slack
async def test_a_missing_optional_scope_is_only_a_warning(chat, trial):
    chat.scopes -= {"files:write", "reactions:write"}
    checks = await trial()
    assert set(not_ok(checks).values()) == {"warn"}
    assert "files:write" in checks["Upload"].detail
    assert "reactions:write" in checks["Reaction"].detail


@on_discord
async def test_discords_thread_is_archived_and_its_limits_are_read(chat, trial, monkeypatch):
    monkeypatch.setitem(BUCKETS, "create_message", (10, 5.0))
    monkeypatch.setitem(BUCKETS, "edit_message", (2, 5.0))
    chat.limits = True
    checks = await trial()
    (thread,) = chat.world.threads(archived=True)
    assert thread["name"] == "threadhand doctor" and chat.world.threads(archived=False) == []
    assert not_ok(checks) == {"Rate limits": "warn"}
    assert checks["Rate limits"].detail.startswith("10 posts in 5 s, 2 edits in 5 s")


@on_discord
async def test_discord_stripping_the_mark_or_forgetting_a_nonce_is_reported(chat, trial):
    chat.strips_invisible, chat.nonce_window = True, 0
    assert not_ok(await trial()) == {"Read back our mark": "warn", "A repeated nonce": "warn"}
    assert chat.posts() == []


@on_discord
async def test_a_forum_is_tried_in_one_of_its_posts(chat, trial):
    (check,) = (await trial(chat.forum)).values()
    assert check.state == "fail" and "one of its posts" in check.fix
    post = await chat.say("a question", channel=chat.forum, mention=False)
    assert not_ok(await trial(post.thread)) == {}
    assert chat.posts() == [] and chat.world.threads(archived=True) == []


@on_slack
@pytest.mark.parametrize(
    "typed",
    [
        " C0123ABCD ",
        "#C0123ABCD",
        "<#C0123ABCD|general>",
        "https://example.slack.com/archives/C0123ABCD",
        "https://example.slack.com/archives/C0123ABCD/p1700000000000100?thread_ts=1.2",
        "https://app.slack.com/client/T0123ABCD/C0123ABCD",
    ],
)
def test_a_channel_is_named_as_people_copy_it(settings, typed):
    assert channel_named(typed, settings) == Place("slack", "C0123ABCD")


@on_discord
def test_a_discord_link_names_its_channel_and_not_its_server(settings):
    for typed in ("https://discord.com/channels/111/222", "https://discord.com/channels/@me/222/3"):
        assert channel_named(typed, settings) == Place("discord", "222")


@on_slack
@pytest.mark.parametrize(
    ("typed", "said"),
    [("#general", "not a channel's id"), ("", "not a channel's id"), ("1234", "DISCORD_BOT_TOKEN")],
)
def test_anything_else_is_explained(settings, typed, said):
    with pytest.raises(SettingsError, match=said):
        channel_named(typed, settings)
