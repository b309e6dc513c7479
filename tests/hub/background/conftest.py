import pytest

from tests.hub.background.agent import LeavingAgent


@pytest.fixture
def agent(agent, hub):
    hub.agent = LeavingAgent()
    return hub.agent
