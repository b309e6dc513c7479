from backends.cli.live.process import AgentProcess
from backends.process.descendants import running
from tests.backends.cli.test_live_adapter import process_of
from tests.backends.harness import until


async def test_a_fault_in_tidying_is_logged_and_idle_processes_still_end(
    unruly, monkeypatch, caplog
):
    end = AgentProcess.end

    async def fail_once(process):
        monkeypatch.setattr(AgentProcess, "end", end)
        raise OSError("too many open files")

    monkeypatch.setattr(AgentProcess, "end", fail_once)
    _, process = await process_of(unruly(idle_seconds=0.01))
    await until(lambda: not running(process))
    assert "too many open files" in caplog.text
