"""A command that a real CLI leaves running, from the chat to its follow-up."""

import pytest

from tests.backends.harness import Sleeper
from tests.backends.leaving import leave
from tests.e2e.harness import Site
from tests.programs import program
from tests.standins.model import Reply
from tests.temporal import TemporalServer

pytestmark = pytest.mark.slow

WAITS = "until [ -e go ]; do sleep 0.05; done; echo $((6 * 7)) failed; exit 3"


@pytest.fixture(autouse=True)
def follow_ups(model):
    """The model answers a follow-up with a command, which has to pass the gate."""

    def reply(request):
        if "Its outcome is quoted" not in request.prompt:
            return None
        assert "42 failed" in request.prompt and "exit code 3" in request.prompt
        return Reply("It has failed.") if request.tool_results else "RUN: touch mended"

    model.reply = reply


@pytest.mark.parametrize(("name", "access"), [("claude", "auto"), ("codex", "full")])
async def test_a_follow_up_a_stop_and_a_loss(site, chat, model, name, access):
    if access == "auto":
        program("bwrap")
    site.make_repository({"README": "hello\n"})
    sandbox = "bubblewrap" if access == "auto" else "off"
    await site.use(name, AGENT_ACCESS=access, SANDBOX=sandbox, AGENT_IDLE_SECONDS="1").start()
    dropped, lost = Sleeper(), Sleeper()
    await site.ask(leave(name, WAITS), "DONE")
    await site.ask(leave(name, dropped.command), "DONE")

    ((directory,),) = site.sql("SELECT directory FROM conversations WHERE directory != ''")
    (site.root / directory / "go").touch()
    await site.post("It has failed.")
    assert (site.root / directory / "mended").exists()
    assert len(model.requests) == 6
    assert dropped.processes()  # so the follow-up has used the same process of the agent
    assert site.sql("SELECT result FROM turns WHERE origin = 'background'") == [("answered",)]

    await site.ask("!stop", "Stopping")
    await site.until(lambda: not dropped.processes())

    await site.ask(leave(name, lost.command), "DONE")
    await site.idle()
    await site.kill()
    await site.start()
    assert lost.command in (await site.post("was lost")).text
    await site.until(lambda: not lost.processes())
    assert len(site.posts("The background command")) == 1


async def test_a_worker_keeps_it_while_the_hub_is_away(site, model, tmp_path):
    async with TemporalServer(tmp_path / "temporal") as temporal:
        shared = {"TEMPORAL_ADDRESS": temporal.address, "AGENT_ACCESS": "full"}
        del site.env["WORKSPACE_DIR"]
        worker = Site(tmp_path / "one", model=model).use("claude", WORKER_NAME="one", **shared)
        try:
            await worker.launch("worker")
            await site.start(AGENT_BACKEND="claude", **shared)
            await site.ask(leave("claude", WAITS), "DONE")
            await site.idle()
            await site.kill()
            (worker.workspace / "go").touch()
            await site.start()
            await site.post("It has failed.")
            await site.until(lambda: not site.sql("SELECT key FROM background_tasks"))
            assert len(model.requests) == 4 and not site.posts("was lost")
        finally:
            await site.close()
            await worker.close()
