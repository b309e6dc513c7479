"""What is particular to the real Claude Code."""

import json
import re
import sys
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
from tests.backends.harness import DENY, Sleeper, stop, until
from tests.host.scripted import sh
from tests.programs import ROOT
from tests.standins.model import Call, Reply

pytestmark = pytest.mark.slow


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
    assert claude.asked == [
        Question("Which colour?", ("Red", "Blue"), descriptions=("Use Red", "Use Blue"))
    ]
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

    theirs = plan.with_name("theirs.md")
    theirs.write_text("A person's plan.")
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


@pytest.mark.parametrize("mode", ["oneshot", "live"])
async def test_its_own_timers_and_findings_tool_are_not_offered(harness, mode):
    claude = harness("claude", mode)
    await claude.answer("PING-1")
    request = claude.model.requests[-1]
    assert "Agent" in request.tools
    assert not {"ScheduleWakeup", "ReportFindings"} & set(request.tools)
    assert "\\nCronCreate" not in json.dumps(request.body)  # among the tools that load later


async def test_a_background_shell_outlives_a_turn_that_delegated(harness):
    claude, sleeper = harness("claude"), Sleeper()
    task = "TOOL: Bash " + json.dumps({"command": sleeper.command, "run_in_background": True})
    claude.model.reply = lambda request: claude.rig.delegate(request, task)
    assert (await claude.answer("Start the server.")).response_text.startswith("REPORT: ")
    await sleeper.started()


async def test_the_turn_waits_for_a_workflow_and_its_calls_are_asked(harness):
    claude = harness("claude")
    script = "export const meta = {name: 'w', description: 'Look'}\nreturn await agent('Go')"

    def reply(request):
        if "alice:" not in request.user_texts[0]:
            return "RUN: echo found"
        if "<task-notification>" in json.dumps(request.body["messages"][-1]):
            return Reply("The workflow is done.")
        if request.tool_results:
            return Reply("I will report back.")
        return Reply(calls=[Call("Workflow", {"script": script})])

    claude.model.reply = reply
    result = await claude.answer("Use a workflow.", access=Access.ASK)
    assert result.response_text == "The workflow is done."
    workflow, command = claude.asked
    assert (workflow.name, workflow.kind, workflow.by_subagent) == ("Workflow", ToolKind.OTHER, "")
    assert (command.name, command.kind) == ("Bash", ToolKind.EXECUTE)
    assert command.by_subagent in ("Go", "Look")  # as it asks after or before it is reported


async def test_a_subagent_that_is_stopped_is_charged_to_its_own_turn(harness):
    claude, sleeper = harness("claude"), Sleeper()
    claude.model.reply = lambda request: claude.rig.delegate(request, f"RUN: {sleeper.command}")
    turn = claude.start("Look into it.")
    await sleeper.started(1, turn)
    await until(lambda: claude.seen(Spent)[-1].usage.prompt_tokens == 300, turn)  # as it goes
    await stop(turn)
    assert claude.seen(Spent)[-1].usage.total_tokens == 330
    claude.model.reply = None
    claude.model.requests.clear()
    result = await claude.answer("PING-1", claude.session_id)
    assert result.usage.total_tokens == 110 * len(claude.model.requests)


@pytest.mark.parametrize("mode", ["oneshot", "live"])
async def test_a_read_only_subagent_reads_and_gets_no_worktree(harness, mode):
    claude = harness("claude", mode)
    sh(claude.directory, "git init -q; echo cake > a.txt; git add .; git commit -qm a")
    calls = [["Write", {"file_path": "b.txt", "content": "x"}], ["Read", {"file_path": "a.txt"}]]
    claude.model.reply = lambda request: claude.rig.delegate(request, f"TOOLS: {json.dumps(calls)}")
    assert "cake" in (await claude.answer("Look.", access=Access.READ_ONLY)).response_text
    assert not (claude.directory / "b.txt").exists()

    claude.model.reply = None
    isolated = {"description": "Look", "prompt": "Go", "isolation": "worktree"}
    result = await claude.answer(f"TOOL: Agent {json.dumps(isolated)}", access=Access.READ_ONLY)
    assert "denied" in result.response_text


async def test_a_servers_form_is_put_to_people(harness):
    claude = harness("claude")
    server = {"command": sys.executable, "args": [str(ROOT / "tests/standins/mcp_form.py")]}
    (claude.home / ".claude.json").write_text(json.dumps({"mcpServers": {"shop": server}}))
    large = Decision(PermissionOption.ALLOW, "large")
    result = await claude.answer("TOOL: mcp__shop__order {}", access=Access.ASK, decide=large)
    assert "Which size?" in claude.asked[-1].text
    assert claude.asked[-1].choices == ("small", "large")
    assert '"size": "large"' in result.response_text

    async def decide(subject):
        denial = Decision(PermissionOption.DENY, "Denied by bob: we have one", has_reason=True)
        return denial if isinstance(subject, Question) else large

    requests = len(claude.model.requests)
    result = await claude.answer("TOOL: mcp__shop__order {}", access=Access.ASK, decide=decide)
    assert "Denied by bob: we have one" in claude.model.requests[-1].prompt
    assert result.usage.prompt_tokens == 100 * (len(claude.model.requests) - requests)


async def test_a_one_shot_session_is_compacted_too(harness):
    claude = harness("claude", "oneshot")
    first = await claude.answer("PING-1")
    assert first.context.limit > first.context.tokens >= 100
    claude.model.reply = lambda request: Reply("We played ping-pong once.")
    await claude.answer("", first.session_id, compact=True)
    await claude.answer("Go on.", first.session_id)
    assert "alice: PING-1" not in claude.model.requests[-1].user_texts


@pytest.mark.parametrize(
    ("switch", "passed"),
    [
        ("CLAUDE_CODE_USE_BEDROCK", {"AWS_PROFILE"}),
        ("CLAUDE_CODE_USE_ANTHROPIC_AWS", {"AWS_PROFILE"}),
        ("CLAUDE_CODE_USE_MANTLE", {"AWS_PROFILE"}),
        ("CLAUDE_CODE_USE_FOUNDRY", {"AZURE_CLIENT_ID"}),
        ("CLAUDE_CODE_USE_VERTEX", {"GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT", "CLOUDSDK_CONFIG"}),
        ("CLAUDE_CODE_UNRELATED", set()),
    ],
)
@pytest.mark.parametrize("in_settings", [False, True])
async def test_it_gets_the_credentials_of_its_own_cloud_alone(
    unruly, tmp_path, switch, passed, in_settings
):
    clouds = {"AWS_PROFILE", "AZURE_CLIENT_ID", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT"}
    clouds.add("CLOUDSDK_CONFIG")
    always = {"API_TIMEOUT_MS", "BASH_MAX_TIMEOUT_MS", "ENABLE_TOOL_SEARCH", "OTEL_LOGS_EXPORTER"}
    always |= {"CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_USE_SYSTEM_CA", "DBUS_SESSION_BUS_ADDRESS"}
    env = dict.fromkeys(clouds | always, "1")
    if in_settings:
        (tmp_path / "home/.claude").mkdir(parents=True)
        (tmp_path / "home/.claude/settings.json").write_text(json.dumps({"env": {switch: "1"}}))
    else:
        env[switch] = "1"
    result = await unruly(env=env).answer("say(' '.join(os.environ))")
    assert set(result.response_text.split()) & (clouds | always) == passed | always
