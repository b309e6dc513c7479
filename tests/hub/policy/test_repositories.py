"""Which repository a conversation works in, and whose rights hold there."""

import pytest

from gateway.model.checkout_names import checkouts_folder_name
from gateway.model.publishing import Published
from tests.hub.harness.chat import ALICE, BOB, CAROL, DM, GENERAL, GROUP, RANDOM, thread_of
from tests.hub.harness.runner import command
from tests.hub.harness.seams import File, Job

API = {"url": "git@example.com:team/api.git"}
WEB = {"url": "git@example.com:team/web.git"}
BOTH = {"api": API, "web": WEB}
IN_API = {GENERAL: {"repository": "api"}}


def repositories_of(runner):
    specs = [run.spec for run in runner.runs if run.spec.job is not Job.RELEASE]
    return [spec.repository.name if spec.repository else "" for spec in specs]


async def card_for(chat, runner, text="slow", **details):
    await chat.say(text, **details)
    await runner.last.ask(command("touch x"), grant="Bash(touch)")
    return chat.last


async def test_a_thread_keeps_the_repository_of_its_first_request(hub, chat, runner):
    await hub.start(channels=IN_API, repositories=BOTH)
    await chat.say("!task one")
    thread = thread_of(await chat.say("!task repo:wbe two"))
    assert "no repository `wbe`. Did you mean `web`? You may use: api, web." in chat.last.text
    await chat.say("!diff", place=thread)
    await chat.say("Repo: WEB two", place=thread)
    assert runner.last.spec.text == "two"

    await hub.restart(channels={GENERAL: {"workspace": "."}}, repositories=BOTH)
    for text in ("repo:api three", "!repo api"):
        assert "write `!task repo:api`" in await chat.ask(text, place=thread)
    await chat.say("three", place=thread)
    assert repositories_of(runner) == ["api", "api", "web", "web"]

    await hub.restart(channels=IN_API, repositories={"api": API})
    for text in ("four", "!diff"):
        assert "web, which is no longer in CONFIG_FILE" in await chat.ask(text, place=thread)
    assert "**Repository:** `web`" in await chat.ask("!status", place=thread)
    assert len(runner.runs) == 4


async def test_a_command_that_finds_no_work_leaves_the_repository_open(hub, chat, runner):
    await hub.start(repositories=BOTH)
    runner.outcome = {"backend": "", "directory": "/srv/workspace"}
    await chat.say("!undo", place=DM)
    await chat.say("repo:api one", place=DM)
    assert repositories_of(runner) == ["", "api"]


async def test_messages_that_arrive_together_count_in_their_order(hub, chat, runner, clock):
    await hub.start(channels=IN_API, repositories=BOTH)
    await chat.deliver(*(chat.write(text, place=DM) for text in ("repo:web a", "b")))
    await chat.say("c")
    burst = []
    for text in ("!task d", "!repo web", "e", "!task f"):
        await clock.advance(1)
        burst.append(chat.write(text))
    await chat.deliver(*burst)
    await clock.advance(1)
    ran_in = {run.spec.text: run.spec.repository.name for run in runner.runs if run.spec.text}
    assert ran_in == {"a": "web", "b": "web", "c": "api", "d": "api", "e": "web", "f": "web"}


async def test_a_channel_switches_with_nothing_carried_over(hub, chat, runner):
    await hub.start(channels=IN_API, repositories=BOTH)
    await chat.press(await card_for(chat, runner), "Allow for this conversation")
    assert "A request runs or waits here" in await chat.ask("!repo web")
    pushed = Published(branch="threadhand/fix", base="main", commit="abc")
    await runner.last.finish(directory="/srv/clone", published=pushed)
    assert "**Branch:** `threadhand/fix`" in await chat.ask("!status")
    assert "send `!repo web`" in await chat.ask("repo:web hello")

    assert "The earlier files stay as they are." in await chat.ask("!repo Web.")
    assert "- `api`\n- `web` (current)" in await chat.ask("!repo")
    await chat.say("hello")
    spec = runner.last.spec
    assert (spec.repository.name, spec.sessions, spec.grants, spec.history) == ("web", (), (), ())
    assert (spec.publishing.branch, spec.worktree) == ("", False)
    assert "the repository `api`" in await chat.ask("!repo default")


@pytest.mark.parametrize("other", ["web", "default"])
async def test_a_paused_request_does_not_go_on_in_another_repository(hub, chat, runner, other):
    await hub.start(repositories=BOTH, budget_daily_usd=0)
    await chat.say("repo:api delete the old code")
    paused = chat.last
    await chat.say(f"!repo {other}")
    await chat.press(paused, "Continue")
    assert chat.last.text.startswith("That belongs to the repository `api`")


@pytest.mark.parametrize("is_named", [True, False])
async def test_a_conversation_from_before_repositories_stays_with_its_files(
    hub, chat, runner, tmp_path, is_named
):
    old = tmp_path / "old"
    await hub.start(channels={GENERAL: {"workspace": "old/app"}})
    runner.outcome = {"directory": f"/data/worktrees/{checkouts_folder_name(old)}/thread/app"}
    thread = thread_of(await chat.say("!task one"))
    runner.outcome = {"directory": str(old / "app")}
    await chat.say("two")

    named = {"old": {"path": "old/app"}} if is_named else {}
    await hub.restart(channels=IN_API, repositories=BOTH | named)
    answer = await chat.ask("three", place=thread)
    if is_named:
        assert runner.last.spec.workspace == str(old / "app")
        assert runner.last.spec.sessions
    else:
        assert "no longer names the workspace" in answer
    await chat.say("four")
    assert (runner.last.spec.repository.name, runner.last.spec.sessions) == ("api", ())


async def test_a_channel_keeps_its_session_when_its_workspace_gets_a_name(hub, chat, runner):
    await hub.start(workspace_dir=hub.workspace)
    runner.outcome = {"directory": str(hub.workspace)}
    assert await chat.ask("repo:api one") == "Done: repo:api one"
    await hub.restart(repositories={"api": {"path": "workspace", "users": [ALICE]}})
    assert "You may not use the repository api" in await chat.ask("two", by=BOB, place=DM)
    await chat.say("three")
    assert repositories_of(runner) == ["", "api"]
    assert runner.last.spec.sessions


async def test_only_a_repositorys_users_reach_it(hub, chat, runner):
    await hub.start(channels=IN_API, repositories={"api": API | {"users": [GROUP]}, "web": WEB})
    card = await card_for(chat, runner, by=BOB)
    assert "You may not use the repository api" in await chat.press(card, "Allow")
    assert await chat.press(card, "Allow", by=BOB) == ""
    await runner.last.finish()

    attempts = {
        GENERAL: ("hi", "!diff", "!undo", "!new", "!task hi"),
        DM: ("repo:api", "!repo api"),
    }
    for place, texts in attempts.items():
        for text in texts:
            refusal = await chat.ask(text, place=place)
            assert refusal.endswith(f"add {ALICE} to its users. You may use: web.")
    assert "only its users or an admin" in await chat.ask("!repo web")
    assert "api" not in await chat.ask("!repo", place=DM)
    assert "What shall I do?" in await chat.ask("repo:web", place=DM)
    thread = thread_of(await chat.say("!task hi", by=BOB))
    await chat.say("lunch?", place=thread, mention=False)
    assert chat.texts(thread) == ["Done: hi"]
    assert repositories_of(runner) == ["api", "api"]


async def test_an_approver_must_be_both_the_channels_and_the_repositorys(hub, chat, runner):
    await hub.start(
        channels={GENERAL: {"repository": "api", "approvers": [ALICE, BOB]}},
        repositories={"api": API | {"approvers": [BOB, CAROL]}},
    )
    card = await card_for(chat, runner)
    assert "approver of the repository api" in await chat.press(card, "Allow")
    assert "Only an approver" in await chat.press(card, "Allow", by=CAROL)
    assert await chat.press(card, "Allow", by=BOB) == ""
    card = await card_for(chat, runner, "repo:api slow", place=DM)
    assert "approver of the repository api" in await chat.press(card, "Allow")


@pytest.mark.parametrize("approvers", [{}, {"approvers": ALICE}, {"approvers": "*"}])
async def test_a_dm_is_no_way_round_a_channels_approvers(hub, chat, runner, approvers):
    channels = {GENERAL: {"approvers": [BOB]}, RANDOM: {"workspace": "other"}}
    await hub.start(channels=channels, workspace_dir=hub.workspace, **approvers)
    card = await card_for(chat, runner, place=DM)
    assert "has approvers of its own" in await chat.press(card, "Allow")
    assert await chat.press(card, "Allow", by=CAROL) != ""
    assert await chat.press(card, "Allow", by=BOB) == ""
    assert await chat.press(await card_for(chat, runner, place=RANDOM), "Allow") == ""


@pytest.mark.parametrize("of_channel", [ALICE, "*"])
async def test_a_channels_approvers_gain_no_rights_elsewhere(hub, chat, runner, of_channel):
    await hub.start(channels={GENERAL: {"approvers": [of_channel]}}, approvers=BOB)
    card = await card_for(chat, runner, place=RANDOM)
    assert "Only an approver" in await chat.press(card, "Allow")
    assert await chat.press(card, "Allow", by=BOB) == ""


@pytest.mark.parametrize(
    "other",
    [{"repository": "web", "approvers": [ALICE]}, {"repository": "api", "approvers": ["*"]}],
)
async def test_a_second_channels_approvers_open_no_way_round(hub, chat, runner, other):
    channels = {GENERAL: {"repository": "api", "approvers": [BOB]}, RANDOM: other}
    await hub.start(channels=channels, repositories=BOTH)
    place = DM if other["repository"] == "api" else RANDOM
    card = await card_for(chat, runner, "repo:api slow", place=place)
    assert "has approvers of its own" in await chat.press(card, "Allow")


async def test_an_undo_is_told_which_turns_are_the_askers(hub, chat, runner):
    await hub.start()
    await chat.say("mine")
    await chat.say("theirs", by=BOB)
    await chat.say("mine, elsewhere", place=RANDOM)
    await chat.say("!undo")
    mine, _, _, undo = (run.spec for run in runner.runs)
    assert set(undo.own_turns) == {mine.turn_id, undo.turn_id}


async def test_an_admin_may_undo_any_turn(hub, chat, runner):
    await hub.start(admins=GROUP)
    await chat.say("!undo", by=BOB)
    assert runner.last.spec.own_turns is None


async def test_a_repositorys_rules_hold_on_the_host_and_only_there(hub, chat, agent, tmp_path):
    (tmp_path / "api").mkdir()
    rules = {"allow_rules": ["Bash(make *)"], "deny_rules": ["Bash(make deploy)"]}
    await hub.start(repositories={"api": {"path": "api", **rules}})
    agent.wants = [command("make test"), command("make deploy")]
    assert await chat.ask("repo:api go") == "Done: go"
    assert (await chat.ask("go", place=RANDOM)).startswith("**May the agent")
    assert agent.ran == ["make test"]


async def test_a_skill_command_with_only_a_pick_and_a_file_does_not_crash(hub, chat, runner):
    await hub.start(repositories=BOTH)
    await chat.say("!skill repo:api", files=[File("a.txt", b"a")])
    assert [(run.spec.text, run.spec.needs_skill) for run in runner.runs] == [("/", True)]
