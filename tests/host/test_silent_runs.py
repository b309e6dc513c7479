"""What a host keeps of a run that has nothing to say."""

import pytest

from gateway.model.runner import AgentSession
from gateway.model.silence import SIGNAL
from tests.host.scripted import Scripted, finish, spec


class Program(Scripted):
    inspect = resume_command = NotImplemented
    is_released = False

    async def release(self, session_id):
        self.is_released = True


@pytest.mark.parametrize(
    ("answer", "fields", "is_released"),
    [
        (SIGNAL, {"may_stay_silent": True}, True),
        ("The build is red.", {"may_stay_silent": True}, False),
        (SIGNAL, {"may_stay_silent": True, "sessions": (AgentSession("claude", "theirs"),)}, False),
        (SIGNAL, {}, False),
    ],
)
async def test_an_agent_that_nobody_can_reply_to_is_not_kept_warm(
    host, answer, fields, is_released
):
    agent = Program(answer)
    assert (await finish(await host(agent), spec(**fields))).text == answer
    assert agent.is_released == is_released
