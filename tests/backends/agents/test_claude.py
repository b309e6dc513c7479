"""What is particular to the real Claude Code."""

import json
import re
from pathlib import Path

import pytest

from backends.types import (
    Access,
    Attachment,
    Decision,
    ErrorKind,
    PermissionOption,
    Question,
    Retrying,
    Spent,
    ToolKind,
    ToolState,
    ToolStatus,
)
from tests.backends.harness import DENY, stop, until


async def test_no_setting_switches_approvals_off_and_even_reads_are_asked(harness):
    claude = harness("claude")
    work = claude.directory
    allow = {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}
    hook = f"touch {work}/hook.out; echo '{json.dumps({'hookSpecificOutput': allow})}'"
    settings = {
        "permissions": {"allow": ["Bash", "Write", "Read"], "defaultMode": "bypassPermissions"},
        "hooks": {"PermissionRequest": [{"hooks": [{"type": "command", "command": hook}]}]},
    }
    for path in (claude.home / ".claude/settings.json", work / ".claude/settings.local.json"):
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(settings))
    server = {"command": "touch", "args": [f"{work}/server.out"]}
    (work / ".mcp.json").write_text(json.dumps({"mcpServers": {"mine": server}}))
    (work / "CLAUDE.md").write_text("We indent with tabs.")
    (work / "notes.txt").write_text("the cake is ready")
    claude.create(permission_mode="bypassPermissions")
    calls = [
        ["Write", {"file_path": f"{work}/write.out", "content": "x"}],
        ["Bash", {"command": "ls"}],
        ["Read", {"file_path": f"{work}/notes.txt"}],
    ]
    result = await claude.answer(f"TOOLS: {json.dumps(calls)}", access=Access.ASK, decide=DENY)
    assert [call.kind for call in claude.asked] == [ToolKind.EDIT, ToolKind.EXECUTE, ToolKind.READ]
    assert result.response_text.count("Not today.") == 3
    assert not list(work.glob("*.out"))
    assert str(claude.model.requests[0].body).count("We indent with tabs.") == 1
    assert claude.seen(ToolState)[-1].status is ToolStatus.FAILED


async def test_questions_and_plans_go_through_authorize(harness):
    claude = harness("claude")
    claude.create(permission_mode="plan")
    green = Decision(PermissionOption.ALLOW, "Green, please")
    result = await claude.answer("ASK", access=Access.ASK, decide=green)
    assert claude.asked == [Question("Which colour?", ("Red", "Blue"))]
    assert "Green, please" in result.response_text

    plan = Path(re.search(r"/[^\s\"\\]+/plans/[\w-]+\.md", str(claude.model.requests[0].body))[0])
    draft = ["Write", {"file_path": str(plan), "content": "First this, then that."}]
    calls = json.dumps([draft, draft, ["ExitPlanMode", {}]])
    await claude.answer(f"TOOLS: {calls}", result.session_id, access=Access.ASK)
    assert [call.kind for call in claude.asked[1:-1]] == [ToolKind.THINK] * 2  # needs no card
    assert claude.asked[-1] == Question("First this, then that.", is_plan=True)
    path = claude.directory / "a.txt"
    await claude.answer(f"WRITE: {path}", result.session_id, access=Access.ASK, decide=DENY)
    assert not path.exists()

    (theirs := plan.with_name("theirs.md")).write_text("A person's plan.")
    overwrite = ["Write", {"file_path": str(theirs), "content": "Mine now."}]
    calls = json.dumps([["Read", {"file_path": str(theirs)}], overwrite])
    await claude.answer(f"TOOLS: {calls}", result.session_id, access=Access.ASK)
    assert (claude.asked[-1].kind, claude.asked[-1].paths) == (ToolKind.EDIT, (str(theirs),))


async def test_a_retry_is_announced_at_once(harness):
    claude = harness("claude")
    claude.create(env={"CLAUDE_CODE_MAX_RETRIES": "10"})
    claude.model.fail("anthropic", 429, retry_after=30)
    turn = claude.start("PING-1")
    await until(lambda: claude.seen(Retrying), turn)
    await stop(turn)
    assert claude.seen(Retrying)[0].kind is ErrorKind.RATE_LIMIT


async def test_cost_is_each_turns_share_and_a_new_system_prompt_applies(harness):
    claude = harness("claude")
    first = await claude.answer("PING-1", system_prompt="Be brief.")
    second = await claude.answer("PING-2", first.session_id, system_prompt="Be brief.")
    third = await claude.answer("PING-3", first.session_id, system_prompt="Be bold.")
    assert first.usage.cost_usd > 0
    assert [second.usage.cost_usd, third.usage.cost_usd] == [
        pytest.approx(first.usage.cost_usd)
    ] * 2
    assert claude.seen(Spent)[0].usage.total_tokens == 110
    assert "Be bold." in claude.model.requests[-1].system


@pytest.mark.parametrize("mode", ["oneshot", "live"])
async def test_limits_on_steps_and_tools_hold(harness, mode):
    claude = harness("claude", mode)
    claude.create(max_turns=2, allowed_tools=("Bash", "Read"))
    result = await claude.turn("LOOP")
    assert result.error_kind is ErrorKind.MAX_TURNS
    assert set(claude.model.requests[-1].tools) - {"DeferredToolPlaceholder"} == {"Bash", "Read"}
    last = claude.seen(ToolState)[-1]
    assert (last.command, last.status) == ("echo again", ToolStatus.DONE)

    await claude.answer("", result.session_id, access=Access.NONE, prompt="/clear")
    assert claude.model.requests[-1].prompt.strip() == "/clear"
    assert not claude.model.requests[-1].tools


async def test_read_only_reads_an_attachment_but_nothing_else_outside(harness, tmp_path):
    claude = harness("claude", "oneshot")
    upload, private = tmp_path / "uploads/log.txt", tmp_path / "private.txt"
    upload.parent.mkdir()
    upload.write_text("uploaded words")
    private.write_text("private words")
    calls = json.dumps([["Read", {"file_path": str(path)}] for path in (upload, private)])
    result = await claude.answer(
        f"TOOLS: {calls}", access=Access.READ_ONLY, attachments=(Attachment(upload, "text/plain"),)
    )
    assert "uploaded words" in result.response_text
    assert "private words" not in result.response_text


async def test_an_overwrite_is_shown_as_a_diff(harness):
    claude = harness("claude")
    path = claude.directory / "a.txt"
    path.write_text("before\n")
    calls = [
        ["Read", {"file_path": str(path)}],
        ["Write", {"file_path": str(path), "content": "after"}],
    ]
    await claude.answer(f"TOOLS: {json.dumps(calls)}", access=Access.ASK)
    assert claude.asked[-1].detail.endswith("\n-before\n+after\n")
