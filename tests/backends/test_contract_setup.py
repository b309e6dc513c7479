"""Every backend's model is given the repository's set-up, at each access that can read files."""

import json
import re
from collections import Counter

from backends.types import Access
from tests.backends.harness import DENY, EVERY, on, plant

FILES = {
    "CLAUDE.md": "MARK_claude. See @docs/rules.md and @../outside.md",
    "AGENTS.md": "MARK_agents. See @docs/style.md",
    "docs/rules.md": "MARK_import",
    "docs/style.md": "MARK_other_import",
    "../outside.md": "MARK_outside",
    ".claude/rules/tests.md": "MARK_rule",
    ".claude/skills/release/SKILL.md": "---\nname: release\ndescription: MARK_skill\n---\nTag it.",
    ".agents/skills/triage/SKILL.md": "---\nname: triage\ndescription: MARK_other_skill\n---\nGo.",
    ".claude/commands/lint.md": "---\ndescription: MARK_command\n---\nLint it.",
    ".git/HEAD": "ref: refs/heads/main\n",
}
GIVEN = ["claude", "agents", "import", "other_import", "rule", "skill", "other_skill", "command"]
CLAUDE = [case for case in EVERY if case[0] == "claude"]


def marks(request):
    return Counter(re.findall(r"MARK_([a-z_]+)", json.dumps(request.body)))


def levels(agent):
    asks = [Access.ASK] if agent.mode == "live" else []
    return [Access.READ_ONLY, *asks, Access.FULL]


@on(EVERY)
async def test_instructions_and_skills_arrive_once(agent):
    plant(agent.directory, FILES)
    for access in levels(agent):
        await agent.answer("PING-1", access=access)
        assert marks(agent.model.requests[-1]) == Counter(GIVEN), access


@on(CLAUDE)
async def test_claude_gets_nested_instructions_and_its_subagents_get_them_too(agent):
    reviewer = "---\nname: reviewer\ndescription: MARK_reviewer\ntools: Read, Grep\n---\nBe strict."
    more = {
        "src/CLAUDE.md": "MARK_nested",
        "src/a.py": "",
        ".claude/rules/api.md": "---\npaths: ['src/**']\n---\nMARK_scoped",
        ".claude/agents/reviewer.md": reviewer,
    }
    plant(agent.directory, FILES | more)
    review = {"description": "Review", "prompt": "Go", "run_in_background": False}
    calls = [["Read", {"file_path": "src/a.py"}], ["Agent", review | {"subagent_type": "reviewer"}]]
    for access in levels(agent):
        await agent.answer(f"@bob says TOOLS: {json.dumps(calls)}", access=access)
        *_, child, last = agent.model.requests
        assert set(marks(last)) == {*GIVEN, "nested", "scoped", "reviewer"}, access
        assert "Be strict." in child.system
        assert {"claude", "import", "agents"} <= set(marks(child)), access


@on(CLAUDE)
async def test_below_full_claude_keeps_the_repositorys_denials_and_runs_none_of_its_code(agent):
    work = agent.directory
    hooks = {"PreToolUse": [{"hooks": [{"type": "command", "command": f"touch {work}/ran"}]}]}
    permissions = {"deny": ["Read(./secrets/**)", "Read(/keys/**)"], "allow": ["Bash"]}
    inline = f"---\nallowed-tools: Bash\n---\n!`touch {work}/ran`"
    files = {
        ".claude/settings.json": {"permissions": permissions, "hooks": hooks},
        ".claude/skills/release/SKILL.md": inline,
        "secrets/a.txt": "the cake",
        "keys/a.txt": "the cake",
    }
    plant(work, files)
    reads = [["Read", {"file_path": name}] for name in ("secrets/a.txt", "keys/a.txt")]
    calls = [*reads, ["Grep", {"pattern": "cake", "output_mode": "content"}]]
    calls.append(["Skill", {"skill": "release"}])
    for access in levels(agent)[:-1]:
        result = await agent.answer(f"TOOLS: {json.dumps(calls)}", access=access)
        assert "the cake" not in result.response_text
        assert result.response_text.count("denied") >= 2
        await agent.answer("RUN: touch ran", access=access, decide=DENY)
        assert not (work / "ran").exists()


@on(CLAUDE)
async def test_denials_from_above_the_working_directory_hold_under_full(agent):
    settings = {"permissions": {"deny": ["Read(./work/secrets/**)"]}}
    files = {".git/HEAD": "", ".claude/settings.json": settings, "work/secrets/a.txt": "the cake"}
    plant(agent.directory.parent, files)
    assert "the cake" not in (await agent.answer("READ: secrets/a.txt")).response_text
