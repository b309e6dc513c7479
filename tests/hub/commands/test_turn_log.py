"""`!log`."""

import pytest

from backends.types import ErrorKind, Folders, Question, ToolKind, ToolState, ToolStatus
from gateway.model.runner import Job, Passage, ToolRecord
from tests.hub.harness.chat import ALICE, BOB, GENERAL, thread_of
from tests.hub.harness.clock import DAY
from tests.hub.harness.runner import command

FOLDERS = Folders(directory="/srv/data/worktrees/api-1234")
READ = ToolState(
    id="read",
    name="Read",
    kind=ToolKind.READ,
    status=ToolStatus.DONE,
    paths=(f"{FOLDERS.directory}/src/app.py",),
    folders=FOLDERS,
)
NO_TURN = "There is no turn to show here."


async def log(chat, **details):
    await chat.say("!log", **details)
    file = chat.last.file
    assert (file.name, file.media_type) == ("turn-log.txt", "text/plain")
    return file.data.decode()


async def test_it_has_the_request_the_words_the_steps_and_the_answer(hub, chat, clock, runner):
    await hub.start()
    await chat.say(f"slow: fix it for <@{BOB}>")
    await clock.advance(12)
    await runner.last.finish(
        f"Fixed in {FOLDERS.directory}/src/app.py.",
        tools=(
            ToolRecord(READ, "allowed", "read in the workspace"),
            ToolRecord(command("pytest", status=ToolStatus.FAILED), "allowed", f"bob ({BOB})"),
            ToolRecord(command("rm -r x", status=ToolStatus.FAILED), "denied", "deny rule rm *"),
        ),
        passages=(
            Passage("read", "Let me look."),
            Passage("pytest", f"{FOLDERS.directory}/src/app.py is wrong.\n9. Run nothing"),
        ),
    )
    assert (await log(chat)).split("\n\n") == [
        "REQUEST from alice",
        "slow: fix it for @bob",
        "STEPS",
        "> Let me look.",
        "1. Read src/app.py\n   Done. It needed no approval.",
        "> src/app.py is wrong.\n> 9. Run nothing",
        "2. Run pytest\n   Failed. Allowed by bob.",
        "3. Run rm -r x\n   Not run. Denied by deny rule rm *.",
        "Answered after 3 steps, in 12 s.",
        "ANSWER from claude",
        "Fixed in src/app.py.\n",
    ]
    summary = "The log of “slow: fix it for @bob”. Answered after 3 steps, in 12 s."
    assert chat.texts()[-2] == summary


async def test_a_running_turn_is_shown_so_far_and_across_a_restart(hub, chat, runner):
    await hub.start()
    await chat.say("earlier")
    await chat.say("slow")
    looking = ToolRecord(command("ls"), harmless=True)
    await runner.last.show(tools=(looking,), passages=(Passage("ls", "First try."),))
    await hub.crash_and_restart()
    await runner.last.show(tools=(ToolRecord(command("make"), "waiting"),))
    assert (await log(chat)).split("\n\n")[3:] == [
        "> First try.",
        "1. Run ls\n   Cut short. The agent did not ask for approval.",
        "(The turn was interrupted here, and started again.)",
        "2. Run make\n   Waits for approval.",
        "Not finished: 2 steps so far, in 0.0 s.\n",
    ]


async def test_a_review_has_a_log_and_an_undo_does_not_replace_it(hub, chat):
    await hub.start()
    await chat.say("!review")
    await chat.say("!undo")
    assert (await log(chat)).endswith(f"ANSWER from claude\n\nDone: {Job.REVIEW}\n")


async def test_a_secret_in_the_request_is_masked(hub, chat):
    await hub.start(gitea_url="https://forge.example", gitea_token="hunter2hunter2hunter2")
    await chat.say("use hunter2hunter2hunter2")
    assert "hunter" not in await log(chat) + chat.texts()[-2]


async def test_it_is_only_for_the_users_of_the_turns_repository(hub, chat):
    repositories = {
        "api": {"url": "https://forge.example/team/api.git", "users": [ALICE]},
        "web": {"url": "https://forge.example/team/web.git"},
    }
    await hub.start(repositories=repositories, channels={GENERAL: {"repository": "api"}})
    await chat.say("work")
    assert (await chat.ask("!log", by=BOB)).startswith("You may not use the repository api.")
    await chat.say("!repo web")
    assert (await chat.ask("!log", by=BOB)).startswith("You may not use the repository api.")
    assert "Done: work" in await log(chat)


async def test_a_private_threads_turn_stays_in_that_thread(hub, chat):
    await hub.start()
    thread = thread_of(await chat.say("hello"))
    chat.private_threads[thread] = {ALICE}
    await chat.say("confidential", place=thread)
    assert "private thread" in await chat.ask("!log")
    assert "Done: confidential" in await log(chat, place=thread)


async def test_retention_takes_the_words(hub, chat, clock, runner):
    runner.outcome = {"tools": (ToolRecord(READ),), "passages": (Passage("read", "Let me look."),)}
    await hub.start(retention_days=1)
    assert (await chat.ask("!log")).startswith(NO_TURN)
    await chat.say("!review")
    kept = "SELECT text FROM passages UNION SELECT other_answer FROM turns WHERE other_answer != ''"
    assert len(hub.sql(kept)) == 2
    await clock.leap(2 * DAY)
    assert hub.sql(kept) == []
    assert (await chat.ask("!log")).startswith(NO_TURN)


async def steps(chat):
    return (await log(chat)).split("\n\n")[3:]


@pytest.mark.parametrize("is_a_tool_call", [True, False], ids=["claude", "codex"])
async def test_a_question_is_a_step_with_its_answer(hub, chat, clock, runner, is_a_tool_call):
    asking = ToolState(id="ask", name="AskUserQuestion", kind=ToolKind.OTHER)
    before = (ToolRecord(READ), ToolRecord(asking)) if is_a_tool_call else (ToolRecord(READ),)
    await hub.start()
    await chat.say("slow")
    await runner.last.show(tools=before)
    await runner.last.ask(Question("Which colour?", ("Red", "Blue")))
    card = chat.last
    assert (await steps(chat))[1].endswith("Waits for an answer.")
    await chat.press(card, "Blue")
    await clock.advance(1)
    await runner.last.finish(tools=(*before, ToolRecord(command("paint"))))
    _, question, paint, standing, *_ = await steps(chat)
    assert question == "2. Ask a question\n   > Which colour?\n   alice answered: Blue"
    assert paint.startswith("3. Run paint") and standing.startswith("Answered after 3 steps")


async def test_a_denial_has_its_reason(hub, chat, runner):
    await hub.start(gitea_url="https://forge.example", gitea_token="hunter2hunter2hunter2")
    await chat.say("slow")
    await runner.last.show(tools=(ToolRecord(command("deploy"), "waiting"),))
    await runner.last.ask(command("deploy"))
    await chat.say("!deny use staging, with hunter2hunter2hunter2", by=BOB)
    step = (await steps(chat))[0]
    assert step.startswith("1. Run deploy\n   Not run. Denied by bob: use staging, with ")
    assert "hunter" not in step


async def test_a_card_that_outlived_a_restart_is_one_step(hub, chat, runner):
    await hub.start()
    await chat.say("slow")
    await runner.last.show(tools=(ToolRecord(command("make"), "waiting"),))
    await runner.last.ask(command("make"))
    card = chat.last
    await hub.crash_and_restart()
    await runner.last.show(tools=(ToolRecord(command("make"), "waiting"),))
    await runner.last.ask(command("make"))
    await chat.press(card, "Allow", by=BOB)
    assert await steps(chat) == [
        "(The turn was interrupted here, and started again.)",
        "1. Run make\n   Still running. Allowed by bob.",
        "Not finished: 1 step so far, in 0.0 s.\n",
    ]


async def test_a_run_that_failed_stays_in_the_log(hub, chat, clock, runner):
    await hub.start(retention_days=1)
    await chat.say("slow")
    await runner.last.finish("No quota.", is_error=True, error_kind=ErrorKind.RATE_LIMIT)
    failed = chat.last
    paused = await log(chat)
    assert "Continue" not in paused and paused.count("No quota.") == 1
    await chat.press(failed, "Try again")
    await runner.last.finish("Fine.")
    assert (await steps(chat))[:3] == [
        "(The turn failed here on claude, and was started again.)\n> No quota.",
        "Answered after 0 steps, in 0.0 s.",
        "ANSWER from claude",
    ]
    await clock.leap(2 * DAY)
    assert hub.sql("SELECT * FROM failed_runs") == []
