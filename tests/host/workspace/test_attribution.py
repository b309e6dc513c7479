"""Turns that work in one checkout at once, each on a host of its own."""

import asyncio
from dataclasses import replace

import pytest

from backends.types import ToolKind, ToolState, ToolStatus
from gateway.model.runner import Constraints, Job
from tests.host.scripted import Scripted, bash, cut_short, finish, outcome_of, sh, shell, spec
from tests.host.workspace.test_conversation_changes import workspace_of

pytestmark = pytest.mark.slow


class Turn:
    """A turn under way, whose agent does what the test tells it."""

    @classmethod
    async def begin(cls, host, conversation):
        turn = cls()
        turn.spec = spec(conversation=conversation)
        turn.began, turn.may_end, turn.calls = asyncio.Event(), asyncio.Event(), 0
        turn.runner = await host(Scripted(turn.step))
        await turn.runner.start(turn.spec)
        turn.outcome = asyncio.create_task(outcome_of(turn.runner, turn.spec))
        await turn.began.wait()
        return turn

    async def step(self, request, on_event, authorize):
        self.directory, self.on_event = request.directory, on_event
        self.began.set()
        await self.may_end.wait()
        return "done"

    async def use(self, tool_call, command):
        self.calls += 1
        tool_call = replace(tool_call, id=str(self.calls))
        await self.on_event(tool_call)
        sh(self.directory, command)
        await self.on_event(replace(tool_call, status=ToolStatus.DONE))

    async def edit(self, path):
        tool_call = ToolState(id="", name="Edit", kind=ToolKind.EDIT, paths=(path,))
        await self.use(tool_call, f"echo {self.spec.conversation} >> {path}")

    async def run(self, command):
        await self.use(bash("", command), command)

    async def end(self):
        self.may_end.set()
        return await self.outcome

    async def undo(self):
        return await finish(self.runner, spec(job=Job.UNDO, conversation=self.spec.conversation))


@pytest.mark.parametrize("first_to_end", [0, 1])
@pytest.mark.parametrize("channel_uses_shell", [False, True])
async def test_each_keeps_its_own(host, repo, first_to_end, channel_uses_shell):
    turns = dm, channel = await Turn.begin(host, "dm"), await Turn.begin(host, "channel")
    await dm.edit("mine")
    await (channel.run("touch theirs") if channel_uses_shell else channel.edit("theirs"))
    await dm.edit("mine")
    await turns[first_to_end].end()
    mine, theirs = await dm.end(), await channel.end()
    assert (mine.changed, theirs.changed) == (("mine",), ("theirs",))
    assert "theirs" not in mine.text and "mine" not in theirs.text
    [change] = await workspace_of(repo, "dm").conversation_changes()
    assert change.path == "mine"
    await dm.undo()
    assert sh(repo, "git status --short") == "?? theirs"


@pytest.mark.parametrize("first_to_end", [0, 1])
async def test_what_either_may_have_written_is_named_and_never_reverted(host, repo, first_to_end):
    turns = dm, channel = await Turn.begin(host, "dm"), await Turn.begin(host, "channel")
    await dm.edit("both-edit")
    await channel.edit("both-edit")
    await dm.edit("then-a-command")
    await channel.run("echo more >> then-a-command")
    await dm.run("touch by-a-command")
    await turns[first_to_end].end()
    for outcome in (await dm.end(), await channel.end()):
        assert not outcome.changed and not outcome.is_error
        assert "cannot tell" in outcome.text
        assert "`both-edit`, `by-a-command`, `then-a-command`" in outcome.text
    assert "cannot tell" in (await dm.undo()).text
    assert len(sh(repo, "git status --short").splitlines()) == 3
    assert not await workspace_of(repo, "dm").conversation_changes()


async def test_a_turn_that_could_not_write_meanwhile_casts_no_doubt(host, repo):
    earlier = await Turn.begin(host, "earlier")
    await earlier.run("touch before")
    dm, question, idle = [await Turn.begin(host, name) for name in ("dm", "question", "idle")]
    await question.run("ls")
    await idle.run("touch ../elsewhere")
    await idle.end()
    await dm.run("touch mine")
    assert (await question.end()).text == "done"
    assert (await dm.end()).changed == ("mine",)
    assert (await earlier.end()).changed == ("before",)


async def test_a_turn_that_was_cut_short_is_not_given_what_others_did_since(host, repo):
    limits = Constraints(allowed_globs=("mine",))
    await cut_short(host, "touch mine", turn := spec(constraints=limits))
    runner = await host(Scripted(shell("touch theirs"), "resumed"), repair_rounds=0)
    await finish(runner, spec(conversation="c2"))
    assert "theirs" not in (await finish(runner, spec(job=Job.UNDO))).text
    outcome = await finish(runner, replace(turn, run_id="again", interrupted=()))
    assert (outcome.changed, outcome.is_error) == (("mine",), False)
    assert (repo / "theirs").exists()


async def test_a_resumed_turn_cannot_hide_a_breach_in_what_another_changed_meanwhile(host, repo):
    limits = Constraints(forbidden_globs=("README",))
    await cut_short(host, "touch mine", turn := spec(constraints=limits))
    agent = Scripted(shell("echo theirs >> README"), shell("echo breach >> README"))
    runner = await host(agent, repair_rounds=0)
    await finish(runner, spec(conversation="c2"))
    outcome = await finish(runner, replace(turn, run_id="again", interrupted=()))
    assert (repo / "README").read_text() == "readme\ntheirs\n"
    assert "Reverted" in outcome.text and outcome.changed == ("mine",)
