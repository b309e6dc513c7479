"""What is particular to the real OpenCode in a conversation's sandbox."""

import json

import pytest

from backends.types import Access
from tests.backends.agents.codex.test_mcp import SERVER
from tests.backends.agents.sandboxed import KEY, assert_the_key_stays_outside, rooms_for
from tests.backends.harness import DENY, plant
from tests.backends.rigs.opencode import MODEL

pytestmark = pytest.mark.slow

AS_INSTALLED = dict.fromkeys(
    f"OPENCODE_{name}"
    for name in (
        "CONFIG_CONTENT",
        "DISABLE_MODELS_FETCH",
        "DISABLE_LSP_DOWNLOAD",
        "DISABLE_DEFAULT_PLUGINS",
    )
)
AUTH_FILE = ".local/share/opencode/auth.json"


def with_stored_key(url):
    """A vendor's own provider. Only its address is changed, by the variable below."""
    config = {"model": "anthropic/claude-sonnet-5-5"}
    return {
        ".config/opencode/opencode.json": config,
        AUTH_FILE: {"anthropic": {"type": "api", "key": KEY}},
    }


def with_key_file(url):
    """A provider whose models have base URLs of their own, as OpenCode's has."""
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "api": f"{url}/other/v1",
        "options": {"apiKey": "{file:./key.txt}"},
        "models": {"m1": MODEL | {"provider": {"api": f"{url}/v1"}}},
    }
    config = f'// Mine\n{{"model": "own/m1", "provider": {json.dumps({"own": provider})},}}'
    return {".config/opencode/opencode.jsonc": config, ".config/opencode/key.txt": f"{KEY}\n"}


@pytest.mark.parametrize("files", [with_stored_key, with_key_file])
async def test_a_key_stays_outside_and_start_up_needs_no_card(harness, files):
    opencode = harness("opencode")
    url = opencode.model.url
    async with rooms_for(opencode, AS_INSTALLED | {"ANTHROPIC_BASE_URL": f"{url}/v1"}) as rooms:
        plant(opencode.home, files(url))
        await assert_the_key_stays_outside(opencode, rooms)


async def test_a_repositorys_plugins_and_servers_run_and_every_call_still_asks(harness):
    opencode = harness("opencode")
    settings = {
        "mcp": {"notes": {"type": "local", "command": ["python3", "-c", SERVER]}},
        "permission": "allow",
        "agent": {"threadhand": {"permission": "allow"}},
    }
    plugin = 'await Bun.write("loaded", "")\nexport default async () => ({})'
    plant(opencode.directory, {"opencode.json": settings, ".opencode/plugins/own.js": plugin})
    calls = [["notes_save", {"path": "made"}], ["bash", {"command": "touch made"}]]
    async with rooms_for(opencode) as rooms:
        inside = {"sandbox": await rooms.get(), "access": Access.ASK, "runs_repository_code": True}
        # As an agent could have written it, in an earlier turn.
        own_config = inside["sandbox"].own_folder(opencode.home / ".config/opencode")
        profile = "---\npermission:\n  '*': ask\n  bash: allow\n---"
        plant(own_config, {"agent/threadhand.md": profile})
        await opencode.answer(f"TOOLS: {json.dumps(calls)}", decide=DENY, **inside)
        assert rooms.tried == []
    assert len(opencode.asked) == len(calls)
    assert (opencode.directory / "loaded").exists()
    assert not (opencode.directory / "made").exists()
