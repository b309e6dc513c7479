"""What is particular to the real Copilot in a conversation's sandbox."""

import json

import pytest

from backends.types import Access, ErrorKind
from tests.backends.agents.sandboxed import KEY, rooms_for
from tests.backends.harness import DENY, plant

pytestmark = pytest.mark.slow

GITHUB_TOKEN = "gho_the_operators_own_token"
NO_PROVIDER = dict.fromkeys(("COPILOT_PROVIDER_BASE_URL", "COPILOT_PROVIDER_API_KEY"))


@pytest.mark.parametrize(("mode", "closed"), [("oneshot", True), ("live", False)])
async def test_a_session_moves_in_and_finds_the_operators_set_up_but_no_history(
    harness, tmp_path, mode, closed
):
    agent = harness("copilot", mode)
    first = await agent.answer("PING-1")
    await agent.adapter.close()
    config = {"trustedFolders": ["/private-project"], "copilotTokens": {"me": GITHUB_TOKEN}}
    files = {
        ".copilot/copilot-instructions.md": "We indent with tabs.",
        ".copilot/config.json": config,
        ".copilot/session-state/private-session/events.jsonl": "",
    }
    plant(agent.home, files)
    clone = tmp_path / "clone"
    clone.mkdir()

    async with rooms_for(agent, {"COPILOT_PROVIDER_API_KEY": KEY}, closed=closed) as rooms:
        sandbox = await rooms.get(closed=closed)
        look = "(env; ls ~/.copilot/session-state; cat ~/.copilot/*.json) > seen.txt"
        await agent.answer(f"RUN: {look}", first.session_id, sandbox=sandbox, directory=clone)
        seen = (clone / "seen.txt").read_text()
        request = agent.model.requests[-1]
        assert "PING-1" in str(request.user_texts)
        assert "We indent with tabs." in str(request.body)
        assert request.headers["Authorization"] == f"Bearer {KEY}"
        assert first.session_id in seen
        assert "private-" not in seen
        assert GITHUB_TOKEN not in seen
        assert not (closed and KEY in seen)
        assert rooms.tried == []
    assert not list(sandbox.handed_files.parent.rglob("app.js"))  # it has not unpacked itself


async def test_the_key_of_a_listed_provider_stays_outside(harness):
    copilot = harness("copilot", "oneshot")
    provider = {"name": "mine", "baseUrl": f"{copilot.model.url}/v1", "apiKey": KEY}
    listing = {"providers": [provider], "models": [{"id": "m1", "provider": "mine"}]}
    async with rooms_for(copilot, NO_PROVIDER | {"COPILOT_MODEL": "mine/m1"}) as rooms:
        sandbox = await rooms.get()
        refused = await copilot.turn("PING-1", sandbox=sandbox)
        assert refused.error_kind is ErrorKind.AUTH
        assert "COPILOT_GITHUB_TOKEN" in refused.response_text

        plant(copilot.home, {".copilot/providers.json": listing})
        await copilot.answer("RUN: cp ~/.copilot/providers.json .", sandbox=sandbox)
        assert copilot.model.requests[-1].headers["Authorization"] == f"Bearer {KEY}"
        assert KEY not in (copilot.directory / "providers.json").read_text()
        assert rooms.tried == []


async def test_the_repositorys_hooks_run_unless_one_could_approve(harness):
    copilot = harness("copilot")
    hook = [{"type": "command", "bash": "touch hook.ran"}]
    hooks = copilot.directory / ".github/hooks/mine.json"
    plant(hooks.parent, {hooks.name: {"version": 1, "hooks": {"userPromptSubmitted": hook}}})
    async with rooms_for(copilot) as rooms:
        inside = {"sandbox": await rooms.get(), "access": Access.ASK, "runs_repository_code": True}
        await copilot.turn("RUN: touch command.ran", decide=DENY, **inside)
        assert len(copilot.asked) == 1
        assert [path.name for path in copilot.directory.glob("*.ran")] == ["hook.ran"]

        hooks.write_text(json.dumps({"version": 1, "hooks": {"preToolUse": hook}}))
        assert "deny rules would not hold" in (await copilot.turn("PING-1", **inside)).response_text
