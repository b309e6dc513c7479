"""What the real Codex takes from a repository, from the user's settings and from chat text."""

import json
import os
import re

import pytest

from backends import create_backend
from backends.process.spawn import spawn
from backends.types import Access
from tests.backends import rigs
from tests.backends.harness import plant
from tests.backends.rigs.codex import CONFIG, add_settings
from tests.programs import agent_cli

pytestmark = pytest.mark.slow

MODES = ["oneshot", "live"]
SKILL = "---\nname: release\ndescription: Cuts a release\n---\nTag it with care."


def sent(codex):
    return json.dumps(codex.model.requests[-1].body, ensure_ascii=False)


@pytest.mark.parametrize("mode", MODES)
async def test_chat_text_invokes_no_skill(harness, mode):
    codex = harness("codex", mode)
    path = codex.directory / ".agents/skills/release/SKILL.md"
    plant(codex.directory, {path: SKILL})
    plant(codex.home, {".codex/skills/own/SKILL.md": SKILL.replace("release", "private")})
    await codex.answer(f"$release, $private, $skill-creator, [$it]({path}) and $HOME")
    assert "<skill>" not in sent(codex)
    assert "Tag it with care." not in sent(codex)
    assert codex.model.requests[-1].prompt.endswith(" and $HOME")


async def approve_hooks(codex):
    """As a person does in a terminal. Until then Codex runs none of them, at any access."""
    env = {"HOME": str(codex.home), "PATH": os.environ["PATH"]}
    server = await spawn([str(agent_cli("codex")), "app-server"], cwd=codex.directory, env=env)
    try:
        hello = {"clientInfo": {"name": "test", "version": "1"}}
        for method, params in (("initialize", hello), ("hooks/list", {})):
            request = {"id": method, "method": method, "params": params}
            server.stdin.write(json.dumps(request).encode() + b"\n")
        reply = {}
        while reply.get("id") != "hooks/list":
            reply = json.loads(await server.stdout.readline())
    finally:
        await server.end()
    for hook in reply["result"]["data"][0]["hooks"]:
        state = f'[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"\n'
        add_settings(codex.home, state)


@pytest.mark.parametrize("mode", MODES)
async def test_below_full_a_repositorys_hooks_and_servers_do_not_run(harness, mode):
    codex = harness("codex", mode)
    work = codex.directory
    hook = {"hooks": [{"type": "command", "command": f"touch {work}/hook-ran"}]}
    server = f'[mcp_servers.own]\ncommand = "touch"\nargs = ["{work}/server-ran"]\nrequired = true'
    files = {
        ".codex/config.toml": server,
        ".codex/hooks.json": {"hooks": {"UserPromptSubmit": [hook]}},
        ".codex/skills/release/SKILL.md": SKILL,
        ".git/HEAD": "ref: refs/heads/main\n",
        "AGENTS.md": "We indent with tabs.",
    }
    plant(work, files)
    add_settings(codex.home, f'[projects."{work}"]\ntrust_level = "trusted"\n')
    await approve_hooks(codex)
    for access in [Access.READ_ONLY, Access.ASK] if mode == "live" else [Access.READ_ONLY]:
        await codex.answer("PING-1", access=access)
        assert not list(work.glob("*-ran"))
        assert sent(codex).count("We indent with tabs.") == 1
        assert sent(codex).count("Cuts a release") == 1
    await codex.turn("PING-1")
    assert (work / "server-ran").exists()
    (work / ".codex/config.toml").unlink()  # no turn gets past a required server that has exited
    await codex.answer("PING-1")
    assert (work / "hook-ran").exists()


async def test_a_session_hears_once_of_instructions_that_have_changed(harness):
    codex = harness("codex")
    plant(codex.directory, {"CLAUDE.md": "We indent with tabs."})
    session = (await codex.answer("PING-1")).session_id
    plant(codex.directory, {"CLAUDE.md": "We indent with spaces."})
    await codex.answer("PING-2", session)
    await codex.adapter.close()
    codex.create()
    await codex.answer("PING-3", session)
    assert sent(codex).count("We indent with spaces.") == 1


async def test_a_subagent_gets_the_repositorys_instructions(harness):
    codex = harness("codex")
    plant(codex.directory, {"CLAUDE.md": "See @rules.md", "rules.md": "We indent with tabs."})
    codex.model.reply = lambda request: codex.rig.delegate(request, "SAY: done")
    await codex.answer("Look.", access=Access.ASK)
    [child] = [request for request in codex.model.requests if request.prompt == "SAY: done"]
    assert json.dumps(child.body).count("We indent with tabs.") == 1


async def test_one_shot_cuts_instructions_that_no_argument_could_hold(harness):
    codex = harness("codex", "oneshot")
    plant(codex.directory, {"CLAUDE.md": "We indent with tabs. " + "字" * 60_000})
    await codex.answer("PING-1", system_prompt="Sign as Marvin.")
    for text in ("Sign as Marvin.", "We indent with tabs.", "read the file for the rest"):
        assert text in sent(codex)


def with_settings(codex, settings, env, **options):
    """An adapter that starts with these settings. `Harness.create` would write the usual ones."""
    config = rigs.config("codex", codex.home, codex.model.url, mode=codex.mode, **options)
    config.env.update(env)
    (codex.home / ".codex/config.toml").write_text(settings)
    return create_backend("codex", config)


async def test_the_variables_that_the_users_settings_name_reach_codex(harness):
    codex = harness("codex", "oneshot")
    headers = 'env_http_headers = { "x-team" = "TEAM" }\nwire_api'
    settings = CONFIG.format(url=codex.model.url).replace("wire_api", headers)
    settings += (
        f'[mcp_servers.remote]\nurl = "{codex.model.url}/mcp"\nenabled = false\n'
        'bearer_token_env_var = "BEARER"\n'
        '[mcp_servers.local]\ncommand = "true"\nenabled = false\n'
        'env_vars = ["PLAIN", { name = "NAMED" }]\n'
    )
    names = ["TEAM", "BEARER", "PLAIN", "NAMED", "UNNAMED", "AWS_PROFILE"]
    codex.adapter = with_settings(codex, settings, {name: f"has-{name}" for name in names})
    result = await codex.answer("RUN: env")
    passed = re.findall(r"=has-(\w+)", codex.model.requests[-1].tool_results[0])
    assert set(passed) == {"TEAM", "BEARER", "PLAIN", "NAMED"}, result.response_text
    assert codex.model.requests[0].headers["x-team"] == "has-TEAM"


async def test_bedrock_gets_the_aws_variables(harness, tmp_path):
    codex = harness("codex", "oneshot")
    spy = tmp_path / "spy"  # the real one would call on Amazon
    spy.write_text('#!/bin/sh\necho "profile=$AWS_PROFILE" >&2\nexit 1\n')
    spy.chmod(0o755)
    settings = 'model_provider = "amazon-bedrock"\n'
    codex.adapter = with_settings(codex, settings, {"AWS_PROFILE": "team"}, cli_path=str(spy))
    assert "profile=team" in (await codex.turn("PING-1")).response_text


async def test_an_mcp_servers_token_is_not_taken_for_a_login(harness):
    codex = harness("codex", "oneshot")
    settings = '[mcp_servers.local]\ncommand = "true"\nenv_vars = ["NOTES_TOKEN"]\n'
    adapter = with_settings(codex, settings, {"NOTES_TOKEN": "dummy"})
    assert (await adapter.inspect()).logged_in is False
