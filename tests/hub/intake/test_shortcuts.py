"""`Diff`, `Undo` and `Open PR` under an answer that changed files."""

import pytest

from tests.hub.harness.chat import ALICE, BOB, CAROL, GENERAL, thread_of
from tests.hub.harness.runner import command
from tests.hub.harness.seams import ErrorKind, Job, PullState

SHORTCUTS = ["Diff", "Undo", "Open PR"]
ASKED_ALREADY = "Someone has asked for that already."


async def changing_answer(chat, runner, text="slow edit", **outcome):
    await chat.say(text)
    await runner.last.finish(changed=("a.txt",), **outcome)
    return chat.last


async def test_only_an_agents_unpushed_changes_have_the_buttons(hub, chat, runner):
    await hub.start()
    await chat.say("a question")
    assert chat.last.buttons == []
    assert (await changing_answer(chat, runner)).buttons == SHORTCUTS
    cut_short = await changing_answer(chat, runner, is_error=True, error_kind=ErrorKind.MAX_TURNS)
    assert cut_short.buttons == ["Continue", *SHORTCUTS]

    runner.slow_jobs = {Job.UNDO}
    assert (await changing_answer(chat, runner, "!undo")).buttons == []


async def test_open_pr_is_update_pr_while_there_is_an_open_one(hub, chat, clock, runner):
    await hub.start()
    pull = hub.forge.add(12)
    assert (await changing_answer(chat, runner, published=pull.push("c1"))).buttons == []
    assert (await changing_answer(chat, runner)).buttons == ["Diff", "Undo", "Update PR"]
    pull.change(state=PullState.MERGED)
    await clock.advance(120)
    assert (await changing_answer(chat, runner)).buttons == SHORTCUTS
    assert [run.spec.publishing.has_ended for run in runner.runs] == [False, False, True]
    assert f"{pull.link.url} (merged)" in await chat.ask("!status")


@pytest.mark.parametrize(("label", "job"), [("Diff", Job.DIFF), ("Undo", Job.UNDO)])
async def test_a_double_press_after_a_restart_acts_once_on_that_turn(hub, chat, runner, label, job):
    await hub.start()
    answer = await changing_answer(chat, runner)
    await changing_answer(chat, runner)
    await hub.crash_and_restart()
    runner.outcome = {"text": "Here."}

    await chat.press(answer, label)
    assert await chat.press(answer, label) == ASKED_ALREADY
    first, _, pressed = (run.spec for run in runner.runs)
    assert (pressed.job, pressed.about_turn) == (job, first.turn_id)
    assert first.turn_id not in repr([post.versions[0].title for post in chat.posts()])


async def test_diff_works_again_later_and_undo_only_until_it_has(hub, chat, clock, runner):
    await hub.start()
    answer = await changing_answer(chat, runner)
    for outcome in ({"is_error": True}, {"changed": ("a.txt",)}):
        runner.outcome = outcome
        await chat.press(answer, "Diff")
        assert await chat.press(answer, "Undo") == "On it. The answer will appear here."
        await clock.advance(5)
    assert await chat.press(answer, "Undo") == "That was undone already."
    assert [run.spec.job for run in runner.runs[1:]] == [Job.DIFF, Job.UNDO] * 2


async def test_open_pr_is_the_pressers_and_works_again_after_a_denial(hub, chat, clock, runner):
    await hub.start()
    answer = await changing_answer(chat, runner)
    runner.slow_jobs = {Job.PUBLISH}
    for presser in (BOB, CAROL):
        assert (
            await chat.press(answer, "Open PR", by=presser) == "On it. The answer will appear here."
        )
        spec = runner.last.spec
        assert (spec.job, spec.text) == (Job.PUBLISH, "")
        assert spec.author == chat.people[presser].name
        await runner.last.ask(command("push"))
        assert await chat.press(answer, "Open PR") == ASKED_ALREADY
        await chat.press(chat.last, "Deny")
        await runner.last.finish("Denied.")
        assert chat.last.notify == presser


async def test_undo_is_for_the_requester_and_admins_and_needs_write_access(
    hub, chat, clock, runner
):
    await hub.start(admins=CAROL)
    answer = await changing_answer(chat, runner)
    assert "Only they or an admin" in await chat.press(answer, "Undo", by=BOB)
    await chat.say("!access read-only")
    await chat.press(answer, "Undo", by=CAROL)
    assert chat.last.text.startswith("Access here is `read-only`")
    assert len(runner.runs) == 1

    await chat.say("!access ask")
    await clock.advance(5)
    await chat.press(answer, "Undo", by=CAROL)
    assert (runner.last.spec.job, runner.last.spec.own_turns) == (Job.UNDO, None)


async def test_the_buttons_hold_to_their_turns_repository(hub, chat, runner):
    url = "https://forge.example/team/{}.git".format
    await hub.start(
        repositories={"api": {"url": url("api"), "users": [ALICE]}, "web": {"url": url("web")}}
    )
    answer = await changing_answer(chat, runner, "repo:api slow edit")
    assert "may not use the repository api" in await chat.press(answer, "Diff", by=BOB)
    await chat.say("!repo web")
    await chat.press(answer, "Open PR")
    assert chat.last.text.startswith("That belongs to the repository `api`")


async def test_a_press_in_a_task_leaves_its_limits_alone(hub, chat, runner):
    await hub.start()
    task = await chat.say("!task slow edit")
    await runner.last.finish(changed=("a.txt",))
    answer = chat.last
    await chat.say("!access read-only", place=GENERAL)
    await chat.press(answer, "Open PR")
    assert runner.last.spec.job is Job.PUBLISH
    assert runner.last.spec.publishing.thread_url.endswith(f"/CGENERAL/{task.id}")
    assert chat.last.place == thread_of(task)
