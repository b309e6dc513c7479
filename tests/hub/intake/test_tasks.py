"""`!task` in a thread that is there already, and from a pull request's address."""

import pytest

from tests.hub.harness.chat import ALICE, BOB, GENERAL, OTHER_BOT, thread_of
from tests.hub.harness.forge import PROJECT
from tests.hub.harness.seams import Access, ForgeError, ForgeRefused, Job, PullState

ADDRESS = f"{PROJECT.url}/pull/12"
CHECKED_OUT = {"directory": "/checkout", "branch": "threadhand/task", "base": "main"}
REPOSITORIES = {
    "web": {"url": "https://forge.example/team/web.git"},
    "api": {"url": f"{PROJECT.url}.git", "users": [ALICE]},
}


async def test_a_thread_of_the_channel_becomes_a_task_that_knows_all_of_it(hub, chat, runner):
    await hub.start(repositories=REPOSITORIES)
    await chat.say("!repo web")
    await chat.say("!scope src/**")
    await chat.say("!access read-only")
    thread = thread_of(await chat.say("disk full", by=OTHER_BOT, mention=False))
    await chat.say("why?", place=thread)
    of_channel = runner.last.spec

    await chat.say("!task fix this", place=thread)
    task = runner.last.spec
    assert task.conversation != of_channel.conversation
    assert (task.text, task.worktree, task.sessions) == ("fix this", True, ())
    assert (task.access, task.scope, task.repository.name) == (Access.READ_ONLY, ("src/**",), "web")
    assert [quote.text for quote in task.context] == ["disk full", "why?", "Done: why?"]
    assert chat.last.place == thread

    await chat.say("lunch?", place=thread, by=BOB, mention=False)
    await chat.say("!task and test it", place=thread, mention=False)
    assert runner.texts() == ["why?", "fix this", "and test it"]
    assert runner.last.spec.conversation == task.conversation
    assert [quote.text for quote in runner.last.spec.context] == ["lunch?"]


@pytest.mark.parametrize(("worktrees", "is_told"), [("threads", True), ("off", False)])
async def test_a_task_says_that_its_threads_changes_stay_behind(
    hub, chat, runner, worktrees, is_told
):
    await hub.start(worktrees=worktrees)
    changed, quiet = [thread_of(await chat.say(text, by=OTHER_BOT, mention=False)) for text in "ab"]
    runner.outcome = {"changed": ("cart.py",)}
    await chat.say("fix this", place=changed)

    assert "did not come along" not in await chat.ask("!task test it", place=quiet)
    assert ("did not come along" in await chat.ask("!task test it", place=changed)) is is_told
    assert ("not in your checkout" in runner.last.spec.text) is is_told
    assert "did not come along" not in await chat.ask("go on", place=changed)


@pytest.mark.parametrize("allowed_users", [ALICE, "*"])
async def test_a_refused_task_leaves_the_thread_to_its_channel(hub, chat, runner, allowed_users):
    channels = {GENERAL: {"repository": "api"}}
    await hub.start(repositories=REPOSITORIES, channels=channels, allowed_users=allowed_users)
    thread = thread_of(await chat.say("disk full", by=OTHER_BOT, mention=False))
    await chat.say("why?", place=thread)
    await chat.say("!task fix this", place=thread, by=BOB)
    await chat.say("go on", place=thread)
    first, second = (run.spec for run in runner.runs)
    assert second.conversation == first.conversation


@pytest.mark.parametrize(
    "written",
    [
        ADDRESS,
        f"{ADDRESS}/files:",
        f"<{ADDRESS}>",
        f"<{ADDRESS}|forge.example/team/api/pull/12>",
        f"[#12]({ADDRESS})",
    ],
)
async def test_a_task_starts_from_the_pull_requests_branch(hub, chat, runner, written):
    await hub.start(repositories=REPOSITORIES, channels={GENERAL: {"repository": "web"}})
    pull = hub.forge.add(12, branch="feature", base="next", title="Retry", description="Why.")
    runner.outcome = CHECKED_OUT
    await chat.say(f"!task {written} add a test")
    assert chat.last.footer.startswith("Repository api, branch feature")
    spec = runner.last.spec
    publishing = spec.publishing
    assert spec.repository.name == "api"
    assert (publishing.branch, publishing.base) == ("feature", "next")
    assert publishing.pull_request == pull.link
    assert spec.text.endswith("add a test")
    assert [(quote.text, quote.by_guest) for quote in spec.context] == [("Retry\n\nWhy.", True)]


async def test_it_is_followed_only_once_a_host_has_checked_it_out(hub, chat, clock, runner):
    await hub.start()
    pull = hub.forge.add(12)
    runner.outcome = {"text": "That is of another repository.", "is_error": True}
    await chat.say(f"!task {ADDRESS}")
    assert "say where it stands" in runner.last.spec.text
    pull.check("tests")
    await clock.advance(120)
    assert len(chat.posts()) == 1

    runner.outcome = CHECKED_OUT
    second = await chat.say(f"!task {ADDRESS}")
    await clock.advance(120)
    assert chat.last.place == thread_of(second) and "tests" in chat.last.text
    refusal = await chat.ask(f"!task {ADDRESS}")
    assert "Another conversation" in refusal and f"/{second.id}" in refusal


async def test_a_restart_repeats_the_start(hub, chat, runner):
    await hub.start()
    hub.forge.add(12)
    runner.slow_jobs = {Job.PROMPT}
    await chat.say(f"!task {ADDRESS}")
    assert "Another conversation" in await chat.ask(f"!task {ADDRESS}", by=BOB)
    await hub.crash_and_restart()
    first, second = (run.spec for run in runner.runs)
    assert (second.text, second.context) == (first.text, first.context)
    assert second.publishing == first.publishing


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"state": PullState.MERGED}, "is merged"),
        ({"state": PullState.CLOSED}, "is closed"),
        ({"is_from_fork": True}, "from a fork"),
    ],
)
async def test_one_that_cannot_be_worked_on_gets_the_reason(hub, chat, runner, fields, reason):
    await hub.start()
    hub.forge.add(12, **fields)
    assert reason in await chat.ask(f"!task {ADDRESS}")
    assert runner.runs == []


async def test_a_wrong_address_can_be_put_right_in_the_same_thread(hub, chat, runner):
    await hub.start()
    pull = hub.forge.add(12)
    assert "no server that I can use" in await chat.ask("!task https://else.example/a/b/pull/1")
    thread = chat.last.place
    assert "no such pull request" in await chat.ask(f"!task {ADDRESS}3", place=thread)
    await chat.say(f"!task {ADDRESS}", place=thread)
    assert runner.last.spec.publishing.pull_request == pull.link


async def test_a_forge_that_fails_loses_no_request(hub, chat, runner):
    await hub.start()
    hub.forge.add(12)
    hub.forge.error = ForgeRefused("Run gh auth login.")
    assert "gh auth login" in await chat.ask(f"!task {ADDRESS}")
    hub.forge.error = ForgeError("HTTP 502")
    assert "HTTP 502" in await chat.ask(f"!task {ADDRESS}")
    hub.forge.error = None
    await chat.press(chat.last, "Continue")
    assert len(runner.runs) == 1


@pytest.mark.parametrize("prefix", ["", "repo:web "])
async def test_the_forge_is_not_asked_for_someone_without_the_right(hub, chat, runner, prefix):
    await hub.start(repositories=REPOSITORIES, channels={GENERAL: {"repository": "web"}})
    hub.forge.add(12)
    assert "repository" in await chat.ask(f"!task {prefix}{ADDRESS}", by=BOB)
    assert (hub.forge.asked, runner.runs) == ([], [])


@pytest.mark.parametrize(
    "text", [f"!task do it like {ADDRESS}", ADDRESS, f"!task {PROJECT.url}/issues/12"]
)
async def test_other_addresses_are_only_text(hub, chat, runner, text):
    await hub.start()
    hub.forge.add(12)
    await chat.say(text)
    assert runner.last.spec.publishing.pull_request is None
    assert hub.forge.asked == []


async def test_after_a_merge_the_footer_names_the_base(hub, chat, runner):
    await hub.start(repositories=REPOSITORIES)
    hub.forge.add(12, branch="feature")
    runner.outcome = CHECKED_OUT
    await chat.say(f"!task {ADDRESS} add a test")
    thread = chat.last.place
    hub.sql("UPDATE pull_requests SET state = 'merged'")
    await chat.say("!new", place=thread)
    await chat.say("more", place=thread)
    assert chat.last.footer.startswith(f"Repository api, branch {CHECKED_OUT['base']} ")
