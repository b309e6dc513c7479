"""Changes to files: tasks, diffs, undo, reviews, the file contract and checks."""

from backends.types import ToolStatus
from tests.hub.harness.chat import BOB, RANDOM, thread_of
from tests.snapshots.harness.agent import HANG, changes, run
from tests.snapshots.harness.scene import scene

ROUND = changes("echo 'total = round(price * count, 2)' > src/cart.py")


@scene
async def test_without_git(team):
    await team.start()
    for text in ("!diff", "!pr", "!scope src/**", "hello"):
        await team.say(text)


@scene
async def test_diff_and_undo(team):
    await team.start(git=True)
    for text in ("!diff", "!undo", "!review"):
        await team.say(text)
    await team.say("round the total", ROUND)
    await team.press("Diff")
    await team.press("Undo", by=BOB)
    await team.say("!undo", by=BOB)
    await team.press("Undo")
    await team.press("Undo")
    await team.say("round it after all", ROUND, HANG)
    await team.say("!stop")
    team.sh("echo 'by hand' >> src/cart.py")
    await team.press("Undo")


@scene
async def test_a_task(team):
    await team.start(git=True, worktree_setup_command="true")
    thread = thread_of(await team.say("!task round the total to cents", ROUND))
    await team.say("!status", place=thread)
    findings = "One problem.\nFINDING: src/cart.py:1 | The tax is not rounded. | Round it too."
    await team.say("!review", findings, place=thread)
    await team.press("Fix these")
    await team.press("Fix these", by=BOB)
    await team.say("!pr", place=thread)


@scene
async def test_a_task_that_cannot_be_set_up(team):
    await team.start(git=True, worktree_setup_command="echo 'npm: no lock file' >&2; false")
    await team.say("!task round the total")


@scene
async def test_the_file_contract(team):
    await team.start(git=True, allowed_globs="src/**", max_changed_files=1, repair_rounds=1)
    await team.say("reword the readme", changes("echo new > README.md"))
    await team.say("split the cart", changes("touch src/a.py src/b.py"))


@scene
async def test_the_check(team):
    await team.start(
        git=True,
        check_command="grep round src/cart.py || { echo 'not rounded'; false; }",
        repair_rounds=1,
    )
    team.claude.will(changes("echo total > src/cart.py"), "I changed it.")
    team.claude.will(HANG, "I found no way.")
    await team.say("fix the total")
    await team.wait()
    await team.finish()


@scene
async def test_two_conversations_in_one_directory(team):
    await team.start(git=True, agent_access="full", allowed_globs="src/**")
    with team.unprinted():
        await team.say("round the total", run("make format"), ROUND, HANG)
        await team.wait()
    await team.say("reword the readme", run("make docs"), place=RANDOM, by=BOB)
    await team.wait()


@scene
async def test_a_task_in_a_thread_with_changes(team):
    await team.start(git=True)
    with team.unprinted():
        thread = thread_of(team.chat.write("The total is wrong.", by=BOB, mention=False))
        await team.say("round the total", ROUND, place=thread)
    await team.say("!task add the tax", place=thread)


@scene
async def test_undo_after_a_crash(team):
    await team.start(git=True, agent_access="full")
    with team.unprinted():
        await team.say("reword the readme", changes("echo new > README.md"))
        await team.say("round the total", ROUND, run("make", status=ToolStatus.RUNNING), HANG)
    await team.happens("the bot crashes, and starts again", team.hub.crash_and_restart())
    await team.press("Undo")
    await team.say("!undo")
