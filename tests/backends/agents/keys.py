"""Checks that a vendor's key reaches the model's server and never the agent."""

KEY = "sk-the-operators-own-key"
# Prints whether the key, or a placeholder, is in a variable or anywhere in the home folder.
_SEARCH = "RUN: env | grep -arhoE 'sk-th[e][a-z-]*|placeholder-fo[r]' - ~ | sort -u"


async def assert_the_key_stays_outside(agent, rooms, **fields):
    found = (await agent.answer(_SEARCH, sandbox=await rooms.get(), **fields)).response_text
    assert any(KEY in value for value in agent.model.requests[-1].headers.values())
    assert "placeholder-for" in found
    assert KEY not in found
    assert rooms.tried == []
