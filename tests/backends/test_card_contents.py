"""What each real CLI sends is enough for a card that a person can judge."""

import json

from backends.types import Access, ToolKind
from tests.backends.harness import on

REASON = "May I?"  # which the stand-in model gives Codex too


def edit_and_run(backend, path):
    """The directives that change line 54, and then run a command."""
    if backend == "codex":
        patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-line 54\n+changed\n*** End Patch"
        return [f"CODE: await tools.apply_patch({json.dumps(patch)})", "ESCALATE: touch a"]
    claude = "Read Edit Bash file_path old_string new_string"
    read, edit, run, file, old, new = {
        "claude": claude,
        "acp": claude,
        "gemini": "read_file replace run_shell_command file_path old_string new_string",
        "opencode": "read edit bash filePath oldString newString",
        "copilot": "view edit bash path old_str new_str",
    }[backend].split()
    instruction = {"instruction": "Change it"} if backend == "gemini" else {}
    calls = [
        [read, {file: str(path)}],
        [edit, {file: str(path), old: "line 54", new: "changed", **instruction}],
        [run, {"command": "touch a", "description": REASON}],
    ]
    return [f"TOOLS: {json.dumps(calls)}"]


@on([(name, "live") for name in ("claude", "acp", "codex", "gemini", "opencode", "copilot")])
async def test_an_edit_has_its_place_and_a_command_its_reason(agent):
    path = agent.directory / "notes.txt"
    path.write_text("".join(f"line {number}\n" for number in range(1, 81)))
    for directive in edit_and_run(agent.name, path):
        await agent.answer(directive, access=Access.ASK)
    asked = {tool_call.kind: tool_call for tool_call in agent.asked}
    diff = asked[ToolKind.EDIT].detail
    assert "\n@@ -5" in diff and " line 53\n-line 54\n+changed\n line 55\n" in diff
    assert (asked[ToolKind.EXECUTE].command, asked[ToolKind.EXECUTE].reason) == ("touch a", REASON)
