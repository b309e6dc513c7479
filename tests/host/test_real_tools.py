"""The real `server-everything`, through each real CLI and both direct backends, in a sandbox."""

import json

import pytest

from backends.types import Access, ToolStatus
from gateway.model.runner import Outcome, ToolOffer
from tests.backends import rigs
from tests.host.scripted import ALLOW, DENY, spec
from tests.mcp_servers import everything, write_config
from tests.programs import program
from tests.sandboxes import only_own_servers
from tests.standins.model import FakeModel

pytestmark = pytest.mark.slow

BACKENDS = ("claude", "codex", "gemini", "opencode", "copilot", "anthropic", "openai")
ALL_SERVERS = ToolOffer(servers=None)


@pytest.fixture
async def model():
    async with FakeModel() as model:
        with only_own_servers():
            yield model


def add_twice(request):
    """Has the model work out 40 + 2 and then 40 + 3."""
    tool = next((name for name in request.tools if name.endswith("sum")), "not offered")
    return "TOOLS: " + json.dumps([[tool, {"a": 40, "b": b}] for b in (2, 3)])


async def allow_only_the_first(runner, turn):
    await runner.start(turn)
    decisions = {}  # by the request's id
    async for update in runner.watch(turn.run_id):
        if isinstance(update, Outcome):
            return update
        for request in update.requests:
            decision = decisions.setdefault(request.id, DENY if decisions else ALLOW)
            await runner.answer(turn.run_id, request.id, decision)
    raise AssertionError("the run ended without an outcome")


@pytest.mark.parametrize("name", BACKENDS)
async def test_a_call_is_allowed_denied_and_recorded(host, model, tmp_path, name):
    """One session goes from `ask`, where its sandbox is open, to `auto`, where it is closed."""
    program("bwrap")
    environ = rigs.environment(name, tmp_path / "home", model.url)
    runner = await host(
        environ=environ,
        agent_env=list(environ),
        agent_backend=name,
        sandbox="bubblewrap",
        mcp_config_file=write_config(tmp_path, everything=everything()),
    )
    model.reply = add_twice
    sessions = ()
    for access in (Access.ASK, Access.AUTO):
        turn = spec("Add.", backend=name, access=access, tools=ALL_SERVERS, sessions=sessions)
        outcome = await allow_only_the_first(runner, turn)
        assert not (outcome.is_error or outcome.lost_sessions), outcome.text
        assert "40 and 2 is 42" in outcome.text
        assert "is 43" not in outcome.text
        assert {(each.call.name, each.by) for each in outcome.tools} == {
            ("mcp__everything__get-sum", "bob")
        }
        assert [(each.call.detail, each.verdict, each.call.status) for each in outcome.tools] == [
            ("a: 40\nb: 2", "allowed", ToolStatus.DONE),
            ("a: 40\nb: 3", "denied", ToolStatus.FAILED),
        ]
        sessions = (outcome.session,)
