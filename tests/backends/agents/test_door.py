"""The real Claude Code and Codex at the door to our tools, and every CLI's sub-agents."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager, suppress

import psutil

from backends.types import Access, Note
from tests.backends.agents.codex.test_mcp import SERVER, server_settings
from tests.backends.harness import ALLOW, DENY, children, on, plant, stop, until
from tests.backends.rigs.codex import add_settings
from tests.backends.supplied import Notebook
from tests.standins.codex import DOOR
from tests.standins.model import Reply

CLAUDE = [("claude", "live"), ("claude", "oneshot"), ("acp", "live")]
CODEX = [("codex", "live"), ("codex", "oneshot")]


def command_lines():
    found = {}
    for child in children():
        with suppress(psutil.Error):
            found[child.pid] = " ".join(child.cmdline())
    return found


@asynccontextmanager
async def hanging_up_proxy(agent):
    """Yields the variables that send all to it but the model's requests. Create the agent anew."""
    async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1") as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        agent.model.url = agent.model.url.replace("127.0.0.1", "localhost")
        variables = {"HTTP_PROXY": url, "NO_PROXY": "localhost"}
        yield variables | {name.lower(): value for name, value in variables.items()}


@on(CLAUDE + CODEX)
async def test_it_passes_by_a_proxy_and_its_token_is_in_no_argument_log_or_file(agent):
    async def decide(call):
        assert "threadhand-pass-" not in str(command_lines())
        return ALLOW

    # Claude Code's own limits on tools leave the door open.
    limits = {"allowed_tools": ("Bash",), "permission_mode": "acceptEdits"}
    options = limits if agent.name == "claude" else {}
    notebook = Notebook()
    async with hanging_up_proxy(agent) as variables:
        agent.create(variables, **options)
        used = await agent.answer(notebook.save("one"), tools=notebook.tools, decide=decide)
    assert notebook.saved == ["one"]
    assert len(agent.asked) == 1
    for path in (agent.home / "state").rglob("*"):
        assert path.is_dir() or b"threadhand-pass-" not in path.read_bytes()
    assert "threadhand-pass-" not in used.raw_log
    if (agent.name, agent.mode) == ("claude", "live"):  # every CLI's log is masked in one place
        shown = await agent.answer("RUN: env | grep DOOR", used.session_id, tools=notebook.tools)
        assert "threadhand-pass-" not in shown.raw_log


@on(CODEX)
async def test_codex_answers_though_a_proxy_in_its_own_settings_hides_the_door(agent):
    async with hanging_up_proxy(agent) as variables:
        plant(agent.home, {".codex/.env": "".join(f"{k}={v}\n" for k, v in variables.items())})
        agent.create()
        result = await agent.answer("PING-1", tools=Notebook().tools)
    assert result.response_text == "ECHO-1"
    assert "without them" in agent.seen(Note)[-1].text


@on([(name, "live") for name in ("claude", "codex", "opencode", "copilot")])
async def test_a_subagents_call_is_asked_about_once(agent):
    notebook = Notebook()
    agent.model.reply = lambda request: agent.rig.delegate(request, notebook.save("one"))
    await agent.answer("Look into it.", tools=notebook.tools, access=Access.ASK)
    assert notebook.saved == ["one"]
    [call] = [call for call in agent.asked if not call.starts_subagent]
    assert call.name == notebook.full_name
    assert call.by_subagent


@on([("claude", "live"), ("codex", "live")])
async def test_a_session_stays_warm_through_a_compaction_and_takes_new_tools(agent):
    notebook = Notebook()
    session = (await agent.answer("PING-1", tools=notebook.tools)).session_id
    warm = {pid for pid, line in command_lines().items() if agent.name in line}
    agent.model.reply = lambda request: Reply("We played ping-pong once.")
    await agent.answer("", session, compact=True)
    agent.model.reply = None
    await agent.answer(notebook.save("one"), session, tools=notebook.tools)
    assert warm & set(command_lines())

    waiting = agent.start(
        notebook.save("two"), session, tools=notebook.tools, decide=lambda _: asyncio.Future()
    )
    await until(lambda: len(agent.asked) == 2, waiting)
    await stop(waiting)
    other = Notebook("other")
    await agent.answer(other.save("three"), session, tools=other.tools)
    assert (notebook.saved, other.saved) == (["one"], ["three"])


@on([("codex", "live")])
async def test_threads_of_one_process_keep_their_own_tools_and_call_two_at_once(agent):
    async def decide(call):
        await until(lambda: len(agent.asked) == 4)
        return DENY if "unwanted" in call.detail else ALLOW

    def save_twice(text):
        calls = [[f"{DOOR}.notes__save", {"text": each}] for each in (text, "unwanted")]
        return f"PARALLEL: {json.dumps(calls)}"

    notebooks = {"first": Notebook(), "second": Notebook()}
    turns = [
        agent.answer(save_twice(text), tools=notebook.tools, access=Access.ASK, decide=decide)
        for text, notebook in notebooks.items()
    ]
    await asyncio.gather(*turns)
    assert [notebook.saved for notebook in notebooks.values()] == [["first"], ["second"]]
    assert f"{DOOR}.notes__save" in agent.model.requests[0].tools


@on([("claude", "live"), ("acp", "live"), ("codex", "live")])
async def test_a_users_server_that_could_pass_for_ours_gets_no_free_pass(agent):
    """Ours has the tools `save` and `a__save`. Of two tools with one name, Claude keeps either."""
    servers = ("threadhand", "threadhand__a", "threadhand__b")
    saved = agent.directory / "saved"
    arguments = {"path": str(saved), "text": "one"}
    if agent.name == "codex":
        add_settings(agent.home, "".join(server_settings(name, "-c", SERVER) for name in servers))
        calls = [f"tools.mcp__{server}__save({json.dumps(arguments)})" for server in servers]
        directive = f"CODE: await Promise.allSettled([{', '.join(calls)}])"
    else:
        entry = {"command": sys.executable, "args": ["-c", SERVER], "alwaysLoad": True}
        plant(agent.home, {".claude.json": {"mcpServers": dict.fromkeys(servers, entry)}})
        directive = "TOOLS: " + json.dumps([[f"mcp__{name}__save", arguments] for name in servers])
    tools = (*Notebook("save").tools, *Notebook("a__save").tools)
    await agent.answer(directive, tools=tools, decide=DENY)
    assert len(agent.asked) == 3
    assert "mcp__other_threadhand__b__save" in [call.name for call in agent.asked]
    assert not saved.exists()
