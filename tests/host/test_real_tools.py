"""The real `server-everything`, through each real CLI and both direct backends, in a sandbox."""

from itertools import product

import pytest

from backends.types import Access, ToolStatus
from gateway.model.runner import ToolOffer
from tests.backends import rigs
from tests.host.scripted import ALLOW, DENY, finish, spec
from tests.mcp_servers import everything, write_config
from tests.programs import program
from tests.sandboxes import only_own_servers
from tests.standins.model import FakeModel

pytestmark = pytest.mark.slow

BACKENDS = ("claude", "codex", "gemini", "opencode", "copilot", "anthropic", "openai")
ADD = 'USE: everything__get-sum {"a": 40, "b": 2}'
ALL_SERVERS = ToolOffer(servers=None)


@pytest.fixture
async def model():
    async with FakeModel() as model:
        with only_own_servers():
            yield model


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
    verdicts = {ALLOW: ("allowed", ToolStatus.DONE), DENY: ("denied", ToolStatus.FAILED)}
    sessions = ()
    for access, decision in product((Access.ASK, Access.AUTO), verdicts):
        turn = spec(ADD, backend=name, access=access, tools=ALL_SERVERS, sessions=sessions)
        outcome = await finish(runner, turn, decision)
        assert not (outcome.is_error or outcome.lost_sessions), outcome.text
        assert ("40 and 2 is 42" in outcome.text) is decision.allowed, outcome.text
        [record] = outcome.tools
        assert (record.call.name, record.call.detail) == ("mcp__everything__get-sum", "a: 40\nb: 2")
        assert (record.verdict, record.call.status, record.by) == (*verdicts[decision], "bob")
        sessions = (outcome.session,)
