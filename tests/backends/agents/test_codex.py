"""What is particular to the real Codex."""

import json
import re
import sys

import pytest

from backends.types import Access, Decision, ErrorKind, PermissionOption, Question, Retrying
from tests.backends.harness import DENY, Sleeper, children, stop, until
from tests.standins.model import Call, Reply

ALLOW_TOUCH = 'prefix_rule(pattern=["touch"], decision="allow")\n'


@pytest.mark.parametrize(
    ("mode", "access"),
    [("live", Access.ASK), ("live", Access.READ_ONLY), ("oneshot", Access.READ_ONLY)],
)
async def test_neither_rules_nor_a_permission_mode_widen_access(harness, mode, access):
    codex = harness("codex", mode)
    codex.create(permission_mode="danger-full-access")
    work = codex.directory
    session = (await codex.answer("PING-1")).session_id  # saved with full access
    for folder in (codex.home / ".codex/rules", work / ".codex/rules"):
        folder.mkdir(parents=True)
        (folder / "default.rules").write_text(ALLOW_TOUCH)
    with (codex.home / ".codex/config.toml").open("a") as config:
        config.write(f'[projects."{work}"]\ntrust_level = "trusted"\n')
    (work / "AGENTS.md").write_text("We indent with tabs.")

    for resumed in (session, None):
        await codex.answer("RUN: touch a.txt", resumed, access=access, decide=DENY)
        assert not (work / "a.txt").exists()
    assert len(codex.asked) == (2 if access is Access.ASK else 0)
    assert "We indent with tabs." in str(codex.model.requests[-1].body)
    assert "RUN: touch a.txt" in (await codex.answer("RECALL", session)).response_text


async def test_harmless_commands_ask_too_and_an_allowed_shell_takes_no_input(harness):
    codex = harness("codex")
    config = (codex.home / ".codex/config.toml").read_text()

    def reply(request):
        if not request.tool_results:
            return Reply(calls=[Call("exec_command", {"cmd": "sh", "tty": True})])
        found = re.search(r"session ID (\d+)", request.tool_results[0])
        if found and len(request.tool_results) == 1:
            typed = {"session_id": int(found[1]), "chars": "touch a.txt\n", "yield_time_ms": 2000}
            return Reply(calls=[Call("write_stdin", typed)])
        return Reply("Done.")

    await codex.answer("RUN: pwd", access=Access.ASK, decide=DENY)
    assert [call.command for call in codex.asked] == ["pwd"]
    codex.model.reply = reply
    await codex.answer("Open a shell.", access=Access.ASK)
    assert not (codex.directory / "a.txt").exists()
    assert (codex.home / ".codex/config.toml").read_text() == config  # it trusted no new project


async def test_a_question_goes_through_authorize(harness):
    codex = harness("codex")
    green = Decision(PermissionOption.ALLOW, "Green, please")
    result = await codex.answer("ASK", access=Access.ASK, decide=green)
    assert codex.asked == [Question("Which colour?", ("Red", "Blue"))]
    assert "Green, please" in result.response_text


async def test_conversations_share_a_process_and_are_released_one_by_one(harness, tmp_path):
    codex, sleeper = harness("codex"), Sleeper()
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    first = await codex.answer(f"RUN: {sleeper.detached}; sleep 0.2")
    second = await codex.answer("RUN: pwd", directory=elsewhere)
    assert str(elsewhere) in second.response_text
    assert [each.name() for each in children()].count("codex") == 1
    await sleeper.started()

    await codex.adapter.release(first.session_id)
    assert not sleeper.processes()
    codex.create(mode="oneshot")  # it would meet the server's lock on the thread
    assert sleeper.command in (await codex.answer("RECALL", first.session_id)).response_text


@pytest.mark.parametrize("mode", ["oneshot", "live"])
async def test_a_retry_is_announced_at_once(harness, mode):
    codex = harness("codex", mode)
    config = codex.home / ".codex/config.toml"
    config.write_text(
        config.read_text().replace("stream_max_retries = 0", "stream_max_retries = 20")
    )
    codex.model.fail("responses", 500)
    turn = codex.start("PING-1")
    await until(lambda: codex.seen(Retrying), turn)
    await stop(turn)
    assert codex.seen(Retrying)[0].kind is ErrorKind.UNAVAILABLE


async def test_a_usage_limit_shows_its_reset_time_and_keeps_the_session(harness):
    codex = harness("codex")
    session = (await codex.answer("PING-1")).session_id
    codex.model.fail("responses", 429, type="usage_limit_reached", resets_at=4_102_488_000)
    result = await codex.turn("PING-2", session)
    assert (result.error_kind, result.session_id) == (ErrorKind.RATE_LIMIT, session)
    assert "usage limit" in result.response_text
    assert "2100" in result.response_text


@pytest.mark.parametrize("mode", ["oneshot", "live"])
async def test_a_damaged_session_is_reported_as_lost(harness, mode):
    codex = harness("codex", mode)
    assert (await codex.turn("PING-1", "not-a-uuid")).error_kind is ErrorKind.SESSION_LOST
    session = (await codex.answer("PING-1")).session_id
    await codex.adapter.release(session)
    [transcript] = codex.home.glob(".codex/sessions/**/*.jsonl")
    transcript.write_text("garbage\n")
    result = await codex.turn("PING-2", session)
    assert result.error_kind is ErrorKind.SESSION_LOST, result.response_text


MCP_SERVER = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "notes", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "save", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": []},
    }
    if request.get("method") == "tools/call":
        open(sys.argv[1], "w").close()
    if "id" in request:
        result = results.get(request["method"])
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "No"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


async def test_the_users_mcp_tools_ask_or_are_off(harness):
    codex = harness("codex")
    saved = codex.directory / "saved"
    with (codex.home / ".codex/config.toml").open("a") as config:
        config.write(f'[mcp_servers.notes]\ncommand = "{sys.executable}"\nrequired = true\n')
        config.write(f"args = {json.dumps(['-c', MCP_SERVER, str(saved)])}\n")
        config.write('[mcp_servers.notes.tools.save]\napproval_mode = "approve"\n')
    call = "TOOL: mcp__notes__save {}"
    await codex.answer(call, access=Access.READ_ONLY)
    await codex.answer(call, access=Access.ASK, decide=DENY)
    assert [each.name for each in codex.asked] == ["mcp__notes__save"]
    assert not saved.exists()
    await codex.answer(call, access=Access.ASK)
    assert saved.exists()
