"""A lost login is a trouble until that backend answers again."""

import asyncio

import pytest

from backends.types import BackendEventResult, ErrorKind, Retrying
from gateway.host.agent import backends
from gateway.model.runner import Login
from tests.hub.harness.agent import ScriptedAgent

REFUSED = BackendEventResult("401 bad key", is_error=True, error_kind=ErrorKind.AUTH)


def lost_logins(hub):
    return dict(hub.sql("SELECT subject, detail FROM troubles WHERE kind = 'login'"))


async def refuse(request, on_event, authorize):
    return REFUSED


async def keep_retrying(request, on_event, authorize):
    await on_event(Retrying(kind=ErrorKind.AUTH, message="401 bad key"))
    await asyncio.Future()


async def test_it_outlasts_a_restart_and_other_errors_but_not_an_answer(hub, chat, agent):
    async def fail(request, on_event, authorize):
        return BackendEventResult("500", is_error=True, error_kind=ErrorKind.UNAVAILABLE)

    agent.execute = refuse
    await hub.start()
    await chat.say("one")
    assert "401 bad key" in lost_logins(hub)["claude"]

    agent.execute = fail
    await hub.restart()
    await chat.say("two")
    await chat.say("!skills")
    assert list(lost_logins(hub)) == ["claude"]

    del agent.execute
    await chat.say("three")
    assert lost_logins(hub) == {}


@pytest.mark.parametrize(
    ("still_used", "lost"),
    [
        ({}, []),
        ({"backend_fallbacks": "claude"}, ["claude"]),
        ({"allowed_backends": "codex,claude"}, ["claude"]),
    ],
)
async def test_it_ends_when_the_settings_drop_its_backend(hub, chat, runner, still_used, lost):
    runner.outcome = {"logins": (Login("claude", "401"),)}
    await hub.start()
    await chat.say("one")
    await hub.restart(agent_backend="codex", **still_used)
    assert list(lost_logins(hub)) == lost


async def test_it_shows_while_the_agent_only_keeps_retrying(hub, chat, clock, agent):
    agent.execute = keep_retrying
    await hub.start()
    await chat.say("one")
    assert list(lost_logins(hub)) == ["claude"]


@pytest.mark.parametrize("execute", [refuse, keep_retrying])
async def test_it_shows_although_a_fallback_has_answered(hub, chat, agent, monkeypatch, execute):
    monkeypatch.setattr(backends, "create_backend", lambda name, config: ScriptedAgent())
    agent.execute = execute
    await hub.start(backend_fallbacks="codex")
    await chat.say("one")
    assert "Done: one" in chat.last.text
    assert list(lost_logins(hub)) == ["claude"]


async def test_a_secret_in_the_error_is_masked(hub, chat, agent):
    async def quote_the_key(request, on_event, authorize):
        return BackendEventResult("401: hunter2hunter2", is_error=True, error_kind=ErrorKind.AUTH)

    agent.execute = quote_the_key
    await hub.start(environ={"MODEL_KEY": "hunter2hunter2"})
    await chat.say("one")
    assert "hunter2" not in lost_logins(hub)["claude"]


async def test_a_long_run_does_not_repeat_what_it_saw_earlier(hub, chat, runner):
    await hub.start()
    await chat.say("slow")
    long_run = runner.last
    await long_run.show(logins=(Login("claude", "401"),), host="worker-1")
    assert "on worker worker-1" in lost_logins(hub)["claude"]

    await chat.say("slow too", place=chat.channels[1])
    await runner.last.finish(logins=(Login("claude"),))
    await long_run.show(step="Still at work")
    assert lost_logins(hub) == {}
