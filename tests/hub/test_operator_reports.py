"""How turns and tool calls read in `threadhand status` and `threadhand audit`."""

import pytest

from backends.types import Folders, ToolKind, ToolState
from gateway.model.runner import ToolRecord
from gateway.store import audit, reports
from tests.hub.harness.chat import ALICE, BOB, CAROL, RANDOM
from tests.hub.harness.runner import command


async def open_turns(hub):
    turns = await hub.database.read(reports.open_turns)
    return [(turn.person, turn.state, turn.request) for turn in turns]


async def audit_rows(hub, *fields):
    rows = await hub.database.read(audit.rows, audit.AuditFilter())
    return [tuple(getattr(row, field) for field in fields) for row in rows]


async def test_status_has_names_and_the_text_that_people_see(hub, chat, clock):
    await hub.start()
    await chat.say(f"slow for <@{BOB}>")
    waiting = await chat.say(f"ask <@{CAROL}>", by=BOB)
    await chat.say("!review", by=CAROL)
    await clock.advance(2)
    assert await open_turns(hub) == [
        ("alice", "running", "slow for @bob"),
        ("bob", "waiting", "ask @carol"),
        ("carol", "waiting", "!review"),
    ]
    await chat.edit(waiting, f"ask <@{ALICE}>")
    await clock.advance(2)
    assert ("bob", "waiting", "ask @alice") in await open_turns(hub)


async def test_a_run_that_queues_for_a_slot_is_waiting(hub, chat, runner):
    runner.slots = 1
    await hub.start()
    await chat.say("slow one")
    first = runner.last
    await first.ask(command("make"))
    card = chat.last
    await chat.say("slow two", place=RANDOM)
    second = runner.last
    await chat.press(card, "Allow")
    assert [state for _, state, _ in await open_turns(hub)] == ["waiting", "running"]

    await second.show(blocked="Another turn has these files.")
    await second.show(blocked="", slot_request="slot-1")
    assert [state for _, state, _ in await open_turns(hub)] == ["running", "waiting"]
    await first.finish()
    assert [state for _, state, _ in await open_turns(hub)] == ["running"]


async def test_the_audit_names_whoever_was_turned_away(hub, chat, clock):
    await hub.start(allowed_users=f"{ALICE},{BOB}")
    await chat.say("!lift install")
    await chat.say("!stauts", by=BOB)
    assert await audit_rows(hub, "name", "result") == [("alice", "error"), ("bob", "error")]
    await chat.say("!status", by=CAROL)
    await clock.advance(2)
    assert (await audit_rows(hub, "name", "result"))[-1] == ("carol", "refused")


async def test_after_a_kill_no_tool_call_runs_or_waits_for_ever(hub, chat, runner):
    await hub.start()
    await chat.say("slow")
    tools = (ToolRecord(command("make"), "allowed"), ToolRecord(command("rm x"), "waiting"))
    await runner.last.show(tools=tools)
    assert await audit_rows(hub, "result") == [("running",)] * 3
    await hub.crash_and_restart()
    assert await audit_rows(hub, "result") == [("paused",), ("interrupted",), ("withdrawn",)]
    await chat.press(chat.last, "Continue")
    assert await audit_rows(hub, "result") == [("running",), ("interrupted",), ("withdrawn",)]


async def test_the_audit_has_short_paths(hub, chat, runner):
    folders = Folders(directory="/srv/worktree")
    paths = ("/srv/worktree/src/app.py",)
    edit = ToolState(id="1", name="Edit", kind=ToolKind.EDIT, paths=paths, folders=folders)
    runner.outcome = {"tools": (ToolRecord(edit),)}
    await hub.start()
    await chat.say("work")
    assert (await audit_rows(hub, "step", "target"))[-1] == ("Edit src/app.py", *paths)


@pytest.mark.parametrize(("branch", "step"), [("fix", "Run cat a"), ("", "Run cat /srv/c1/a")])
async def test_a_step_without_folders_is_short_in_a_worktree(hub, chat, runner, branch, step):
    runner.outcome = {
        "tools": (ToolRecord(command("cat /srv/c1/a")),),
        "directory": "/srv/c1",
        "branch": branch,
    }
    await hub.start()
    await chat.say("work")
    assert (await audit_rows(hub, "step", "target"))[-1] == (step, "cat /srv/c1/a")


async def test_the_audit_words_each_step(hub, chat, runner):
    push = ToolState(id="publish", name="Publish", detail="Push fix to origin.")
    order = ToolState(id="1", name="mcp__shop__order", detail='{"item": "tea"}')
    runner.outcome = {"tools": (ToolRecord(push), ToolRecord(order))}
    await hub.start()
    await chat.say("work")
    steps = [("Push fix to origin.",), ("Use order from shop with item: tea",)]
    assert (await audit_rows(hub, "step"))[1:] == steps
