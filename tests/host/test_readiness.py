"""A channel or a fallback that cannot work is reported and checked again, and fails alone."""

import asyncio
import json
from dataclasses import replace

import pytest

from tests.host.scripted import CAPABLE, Scripted, finish, spec


@pytest.fixture(autouse=True)
def quick_checks(monkeypatch):
    monkeypatch.setattr("gateway.runners.local._CHECK_SECONDS", 0.01)


@pytest.fixture
def channel(tmp_path):
    def config_file(**section):
        path = tmp_path / "team.yaml"
        path.write_text(json.dumps({"channels": {"C1": section}}))
        return path

    return config_file


class NotInstalled(Scripted):
    is_installed = False

    async def validate(self):
        if not self.is_installed:
            raise FileNotFoundError("no such program")


async def problems(runner, count):
    async with asyncio.timeout(30):
        while len(found := (await runner.hosts())[0].problems) != count:
            await asyncio.sleep(0.01)
    return found


async def test_a_missing_fallback_is_reported_until_it_is_installed(host):
    codex = NotInstalled(name="codex")
    runner = await host(Scripted("served"), codex, backend_fallbacks="codex")
    (problem,) = await problems(runner, 1)
    assert (problem.kind, problem.subject) == ("backend", "codex")
    assert "no such program" in problem.detail
    assert (await finish(runner, spec())).text == "served"
    codex.is_installed = True
    assert await problems(runner, 0) == ()


async def test_a_fallback_that_cannot_hold_the_access_is_reported(host):
    reckless = Scripted(name="codex", capabilities=replace(CAPABLE, approvals=False))
    runner = await host(Scripted(), reckless, backend_fallbacks="codex")
    (problem,) = await problems(runner, 1)
    assert "codex makes changes without asking" in problem.detail


async def test_a_channel_whose_backend_is_missing_says_so(host, channel):
    codex = NotInstalled(name="codex")
    runner = await host(Scripted(), codex, config_file=channel(backend="codex"))
    (problem,) = await problems(runner, 1)
    assert (problem.kind, problem.subject) == ("channel", "C1")
    assert "no such program" in (await finish(runner, spec(backend="codex"))).text


async def test_a_missing_workspace_is_reported_until_it_is_there(host, channel, tmp_path):
    workspace = tmp_path / "unmounted"
    runner = await host(Scripted(), config_file=channel(workspace=str(workspace)))
    (problem,) = await problems(runner, 1)
    assert f"{workspace} is not a directory" in problem.detail
    workspace.mkdir()
    assert await problems(runner, 0) == ()


async def test_a_fallback_whose_check_hangs_delays_neither_the_start_nor_the_stop(host):
    class Hanging(Scripted):
        async def validate(self):
            is_checked.set()
            await asyncio.Event().wait()

    is_checked = asyncio.Event()
    codex = Hanging(name="codex")
    runner = await host(Scripted("served"), codex, backend_fallbacks="codex")
    await is_checked.wait()
    assert (await finish(runner, spec())).text == "served"
    await runner.close()
    assert codex.closed


async def test_a_repository_whose_path_is_missing_is_reported(host, tmp_path):
    config = tmp_path / "team.yaml"
    config.write_text(json.dumps({"repositories": {"api": {"path": str(tmp_path / "api")}}}))
    runner = await host(Scripted(), config_file=config)
    (problem,) = await problems(runner, 1)
    assert (problem.kind, problem.subject) == ("repository", "api")
    (tmp_path / "api").mkdir()
    assert await problems(runner, 0) == ()


async def test_closing_waits_for_a_check_that_is_under_way(host):
    began, may_end = asyncio.Event(), asyncio.Event()
    has_ended = False

    class SlowToEnd(Scripted):
        async def validate(self):
            nonlocal has_ended
            began.set()
            try:
                await asyncio.Future()
            finally:
                await may_end.wait()
                has_ended = True

    class EndsAtOnce(Scripted):
        async def validate(self):
            await asyncio.Future()

    adapters = (Scripted(), SlowToEnd(name="codex"), EndsAtOnce(name="gemini"))
    runner = await host(*adapters, backend_fallbacks="codex, gemini")
    await began.wait()
    closing = asyncio.create_task(runner.close())
    for _ in range(100):
        await asyncio.sleep(0)
    is_closed_early = closing.done()
    may_end.set()
    await closing
    assert has_ended and not is_closed_early
