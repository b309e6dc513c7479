"""The repository's skills, instructions and deny rules, as the host applies them to any agent."""

from dataclasses import replace

import pytest

from backends.types import Access, ToolKind, ToolState
from gateway.model.runner import Job
from tests.backends.harness import plant
from tests.host.scripted import CAPABLE, DENY, Scripted, bash, finish, shell, spec

SKILLS = {
    ".claude/skills/release/SKILL.md": (
        "---\ndescription: Cut a *release*\nargument-hint: <version>\n---\nTag $ARGUMENTS."
    ),
    ".agents/skills/inner/SKILL.md": "---\ndescription: Inner\nuser-invocable: false\n---\nHidden.",
    ".claude/commands/db/migrate.md": "Migrate the database.",
}


def read(path, name="Read"):
    return ToolState(id=f"{name} {path}", name=name, kind=ToolKind.READ, paths=(path,))


def deny(work, *rules):
    plant(work, {".claude/settings.json": {"permissions": {"deny": rules, "allow": ["Bash"]}}})


async def verdicts(host, calls, access=Access.ASK, capabilities=CAPABLE):
    """Who decided each call. `bob` is the person who denies whatever is asked."""
    decisions = []

    async def step(request, on_event, authorize):
        decisions.extend([await authorize(call) for call in calls])
        return "done"

    runner = await host(Scripted(step, capabilities=capabilities))
    await finish(runner, spec(access=access), DENY)
    return ["allowed" if decision.allowed else decision.by for decision in decisions]


async def test_skills_are_listed_for_people(host, work):
    plant(work, SKILLS)
    outcome = await finish(await host(Scripted()), spec("", job=Job.SKILLS))
    assert "- `db:migrate`: Migrate the database." in outcome.text
    assert "- `release <version>`: Cut a \\*release\\*" in outcome.text
    assert "inner" not in outcome.text


async def test_a_repository_without_skills_says_where_they_go(host):
    outcome = await finish(await host(Scripted()), spec("", job=Job.SKILLS))
    assert ".claude/skills" in outcome.text and not outcome.is_error


@pytest.mark.parametrize("text", ["/release v1.2", "\xa0/Release\nv1.2 "])
async def test_a_message_that_starts_with_a_skills_name_runs_it(host, work, text):
    plant(work, SKILLS)
    agent = Scripted("ok")
    await finish(await host(agent), spec(text, access=Access.READ_ONLY))
    prompt = agent.requests[0].prompt
    assert "Tag v1.2." in prompt and ".claude/skills/release/SKILL.md" in prompt
    assert not prompt.startswith("/")


@pytest.mark.parametrize("text", ["/tmp is full", "/release/notes.md is stale", "/inner", "/login"])
async def test_any_other_message_with_a_slash_is_plain_text(host, work, text):
    plant(work, SKILLS)
    agent = Scripted("ok")
    await finish(await host(agent), spec(text))
    assert agent.requests[0].prompt == f"alice: {text}"


async def test_a_skill_that_was_asked_for_and_is_missing_reaches_no_agent(host, work):
    plant(work, SKILLS)
    runner = await host(agent := Scripted())
    outcome = await finish(runner, spec("/relaese v1", needs_skill=True))
    assert outcome.is_error and "`release`" in outcome.text
    for turn in (spec("/release", needs_skill=True), spec("", job=Job.SKILLS)):
        outcome = await finish(runner, replace(turn, access=Access.NONE))
        assert outcome.is_error and "access" in outcome.text
    assert not agent.requests


async def test_a_plug_in_is_given_the_set_up_without_what_may_not_be_read(host, work):
    imports = "Be brief. @docs/ok.md @secrets/key.md @operator.md @gateway.yaml"
    hidden = {"secrets/key.md": "HIDDEN", "operator.md": "HIDDEN", "gateway.yaml": "# HIDDEN"}
    plant(work, SKILLS | hidden | {"CLAUDE.md": imports, "docs/ok.md": "Use tabs."})
    deny(work, "Read(./secrets/**)")
    agent = Scripted("ok", "ok")
    runner = await host(agent, deny_rules="Read(operator.md)", config_file=work / "gateway.yaml")
    await finish(runner, spec(access=Access.READ_ONLY))
    await finish(runner, spec(access=Access.NONE))
    given, without_files = (request.system_prompt for request in agent.requests)
    assert all(text in given for text in ("Be brief.", "Use tabs.", "Cut a *release*"))
    assert "HIDDEN" not in given and without_files == ""


@pytest.mark.parametrize("access", [Access.ASK, Access.FULL])
async def test_the_repositorys_deny_rules_hold_on_any_backend(host, work, access):
    deny(work, "Read(./secrets/**)", "Bash(git push:*)", "mcp__tracker")
    tracker = ToolState(id="t", name="mcp__tracker__close")
    calls = [read("secrets/a"), bash("1", "cat secrets/a"), bash("2", "git push -f"), tracker]
    found = await verdicts(host, [*calls, read("a.py")], access)
    assert [by.startswith("repository's deny rule") for by in found] == [True] * 4 + [False]


async def test_its_allow_rules_do_not_count_and_its_denials_reach_no_further_than_they_say(
    host, work
):
    deny(work, "Grep", "Write", "Agent(Explore)")
    agent = ToolState(id="a", name="Agent", kind=ToolKind.THINK, detail="Plan it")
    calls = [bash("1", "make"), read("a.py"), agent, read(".", "Grep")]
    assert await verdicts(host, calls) == ["bob", *["allowed"] * 2, "repository's deny rule Grep"]
    deny(work, "Bash(python)", "Read(./logs/{1..2000}.log)")
    calls = [bash("1", "python -m pytest"), read(".", "Grep"), bash("2", "ls && python")]
    assert await verdicts(host, calls) == ["bob", "allowed", "repository's deny rule Bash(python)"]


async def test_a_search_asks_only_where_it_could_show_a_denied_file(host, work):
    deny(work, "Read(./.env.*)", "Read(*.pem)")
    plant(work, {"src/a.py": "", "keys/a.txt": ""})
    searches = [read(".", "Grep"), read("src", "Grep"), bash("1", "grep -r x .")]
    assert await verdicts(host, searches) == ["allowed"] * 3
    plant(work, {"keys/deep/server.pem": ""})
    assert await verdicts(host, searches) == ["bob", "allowed", "bob"]
    filtering = replace(CAPABLE, filters_searches=True)
    assert await verdicts(host, searches, capabilities=filtering) == ["allowed", "allowed", "bob"]


async def test_a_search_asks_for_a_denied_file_that_is_new_or_in_a_dependency(host, work):
    deny(work, "Read(*.pem)", "Read(./node_modules/x/key)")
    plant(work, {"src/a.py": "", "node_modules/x/key": ""})
    found = []

    async def step(request, on_event, authorize):
        found.append((await authorize(bash("1", "grep -r x node_modules"))).by)
        found.append((await authorize(bash("2", "grep -r x src"))).by)
        plant(work, {"src/new.pem": ""})
        found.append((await authorize(bash("3", "grep -r x src"))).by)
        return "done"

    await finish(await host(Scripted(step)), spec(access=Access.ASK), DENY)
    assert found == ["bob", "harmless command", "bob"]


async def test_a_checkout_around_the_data_folder_gives_its_workspace_nothing(host, tmp_path):
    plant(tmp_path, {".git/HEAD": "", "CLAUDE.md": "The operator's own."})
    agent = Scripted("ok")
    await finish(await host(agent, workspace=tmp_path / "data/workspace"), spec())
    assert "operator's own" not in agent.requests[0].system_prompt


async def test_a_repair_round_does_not_run_the_skill_again(host, repo):
    plant(repo, {".claude/commands/c++.md": "Deploy it."})
    agent = Scripted(shell("touch a"), shell("touch passes"))
    await finish(await host(agent), spec("/c++", check_command="test -e passes"))
    assert ["Deploy it." in request.prompt for request in agent.requests] == [True, False]


async def test_the_denials_that_git_ignores_hold_in_a_worktree_too(host, repo):
    plant(repo, {".claude/settings.local.json": {"permissions": {"deny": ["Read(/src/db/**)"]}}})

    async def step(request, on_event, authorize):
        return (await authorize(read("src/db/b.py"))).by

    outcome = await finish(await host(Scripted(step)), spec(worktree=True))
    assert outcome.branch and outcome.text.startswith("repository's deny rule")


async def test_a_denied_file_is_not_attached(host, work):
    deny(work, "Read(./secrets/**)")
    plant(work, {"secrets/a.txt": "the cake", "b.txt": "fine"})
    outcome = await finish(await host(Scripted("ATTACH: secrets/a.txt\nATTACH: b.txt")), spec())
    assert [file.name for file in outcome.files] == ["b.txt"]


async def test_settings_that_cannot_be_read_are_named(host, work):
    plant(work, {".claude/settings.json": '{"permissions": {"deny": ["Read(a)",]}}'})
    outcome = await finish(await host(Scripted("ok")), spec())
    assert outcome.text == "ok" and "`.claude/settings.json`" in outcome.notices[0]
