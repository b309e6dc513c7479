"""Answers, their files, and what a turn shows while it runs or waits."""

import shutil

from backends.types import (
    BackendEventResult,
    Note,
    TextDelta,
    ToolKind,
    ToolStatus,
    Usage,
)
from gateway.chat.slack.api import SlackRefused
from gateway.model.chat_errors import Refused
from gateway.model.runner import File
from tests.hub.harness.chat import BOB, CAROL, DM, RANDOM, thread_of
from tests.snapshots.harness.agent import HANG, changes, on_files, run, tool
from tests.snapshots.harness.scene import scene

RICH = """# Why the total is wrong

`total` is **rounded** too early, in [the cart]({folder}/src/cart.py). See [the rules](https://example.com/vat).

| Item | Price |
|---|--:|
| Tea | 1.99 |

```python
total = round(price * count, 2)
```

---
Tell @here if a < b."""


@scene
async def test_answers(team):
    await team.start()
    await team.say("why is the total wrong?", lambda request: RICH.format(folder=request.directory))
    await team.say("hello", "Hello. What shall we work on?", place=DM)
    await team.say("say nothing", "")
    await team.say("")
    await team.say(
        "guess the cost",
        BackendEventResult("Done.", usage=Usage(prompt_tokens=900, is_estimated=True)),
    )
    await team.say("tell me early", Note("The tests take a while, so I start them first."))


@scene
async def test_long_answers(team):
    await team.start()
    line = "Line {} of an answer that goes on and on.".format
    await team.say("list them", "\n".join(map(line, range(60))))
    await team.say("list them all", "\n".join(map(line, range(400))))


@scene
async def test_files_of_an_answer(team):
    await team.start(git=True)
    await team.say("send the readme", "Here it is.\nATTACH: README.md")
    await team.say(
        "send what cannot be sent",
        changes("truncate -s 26M film.mp4"),
        "Here.\nATTACH: src\nATTACH: missing.txt\nATTACH: ../team.yaml\nATTACH: film.mp4",
    )
    await team.say(
        "send the log", changes("echo started > server.log"), "Here.\nATTACH: server.log"
    )
    await team.press("Deny")


@scene
async def test_what_the_agent_did_not_get(team):
    await team.start()
    team.chat.faults.fail("download", Refused("it is larger than 25 MB"))
    await team.say("look at this", files=[File("film.mp4", b"\0")])
    team.chat.faults.fail(
        "above", SlackRefused("conversations.replies", "missing_scope", "channels:history")
    )
    await team.say("sum this up", place=thread_of(team.chat.write("Lunch?", by=BOB, mention=False)))


@scene
async def test_status_of_a_running_turn(team):
    await team.start(agent_access="full")
    search = {"by_subagent": "Find the callers"}
    await team.say(
        "fix the total",
        HANG,
        on_files("Read", ToolKind.READ, "src/cart.py"),
        run("pytest tests/test_cart.py", status=ToolStatus.FAILED),
        tool(
            "Task",
            ToolKind.THINK,
            starts_subagent=True,
            detail="Find the callers",
            status=ToolStatus.RUNNING,
        ),
        run("grep -rn total src", **search),
        on_files("Edit", ToolKind.EDIT, "src/cart.py", status=ToolStatus.RUNNING),
        TextDelta("The total is rounded too early."),
        HANG,
    )
    await team.wait()
    team.claude.go_on()
    await team.wait()
    await team.say("!status")
    await team.press("Stop", by=BOB)
    await team.press("Stop")


@scene
async def test_reasons_to_wait(team):
    await team.start(max_concurrent_turns=1, max_queued_per_user=2)
    with team.unprinted():
        await team.say("fix the total", HANG)
        await team.wait()
    await team.say("then the tax")
    await team.say("and the docs", place=RANDOM, by=BOB)
    await team.wait()
    await team.say("and one more")
    await team.say("and another")


@scene
async def test_a_full_disk(team):
    await team.start()
    full = shutil.disk_usage(team.root)._replace(free=0)
    team.monkeypatch.setattr(shutil, "disk_usage", lambda path: full)
    await team.say("fix the total")
    await team.wait()
    await team.press("Stop")


@scene
async def test_talk_in_a_thread(team):
    await team.start()
    thread = thread_of(await team.say("!task why is the total wrong?", "It is rounded too early."))
    await team.say("lunch anyone?", place=thread, by=CAROL, mention=False)
    await team.say("!mute", place=thread)
    await team.say("!unmute", place=thread)
    await team.say("!mute")
    await team.say("!mute", place=DM)
