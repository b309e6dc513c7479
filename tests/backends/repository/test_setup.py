"""Reading a repository's set-up, from files as people save them."""

import json
import os

import pytest

from backends.repository import source_folders
from backends.repository.denials import read_denials
from backends.repository.files import Repository
from backends.repository.instructions import MAX_IMPORT_DEPTH, read_instructions
from backends.repository.setup import Setup
from backends.repository.skills import read_skills
from backends.repository.subagents import read_subagents
from tests.backends.harness import plant

SKILL = ".claude/skills/release/SKILL.md"


@pytest.fixture
def top(tmp_path):
    (tmp_path / "repository/.git").mkdir(parents=True)
    return tmp_path / "repository"


def instructions(directory):
    return {each.path: each for each in read_instructions(Repository(directory))}


def text_for(directory, **options):
    repository = Repository(directory)
    setup = Setup(tuple(read_instructions(repository)), tuple(read_skills(repository)))
    return setup.text(**options)


def skill(top, text):
    plant(top, {SKILL: text})
    [found] = read_skills(Repository(top))
    return found


def test_imports_start_from_their_file_and_a_circle_ends(top):
    texts = {"CLAUDE.md": "See @docs\\a.md.", "docs/a.md": "@b\\ c.md", "docs/b c.md": "@a.md"}
    plant(top, texts)
    assert list(instructions(top)) == list(texts)


def test_imports_end_at_their_depth(top):
    plant(top, {"CLAUDE.md": "@1.md"} | {f"{n}.md": f"@{n + 1}.md" for n in range(1, 9)})
    assert len(instructions(top)) == 1 + MAX_IMPORT_DEPTH


def test_code_and_addresses_import_nothing(top):
    plant(top, {"AGENTS.md": "`@a.md`, me@a.md\n```\n@a.md\n```\n", "a.md": "no"})
    assert list(instructions(top)) == ["AGENTS.md"]


def test_nothing_outside_the_repository_or_private_is_read(top):
    outside = top.parent / "outside"
    plant(outside, {"secret.md": "no", "release/SKILL.md": "no"})
    imports = f"@../outside/secret.md @{outside}/secret.md @link.md @.env @.git/config @pipe"
    plant(top, {"CLAUDE.md": imports, ".env": "no", ".git/config": "no", ".claude/x": ""})
    os.mkfifo(top / "pipe")
    for name in ("link.md", "AGENTS.md"):
        (top / name).symlink_to(outside / "secret.md")
    for name in ("rules", "skills", "commands"):
        (top / ".claude" / name).symlink_to(outside)
    assert list(instructions(top)) == ["CLAUDE.md"]
    assert read_skills(Repository(top)) == []


def test_a_subfolder_gets_what_is_above_it_and_below_it_and_not_beside_it(top):
    names = ("AGENTS.md", "api/AGENTS.md", "api/v1/AGENTS.md", "web/AGENTS.md")
    plant(top, {name: name for name in (*names, "api/node_modules/x/AGENTS.md")})
    found = {path: each.applies_to for path, each in instructions(top / "api").items()}
    assert found == {"../AGENTS.md": "", "AGENTS.md": "", "v1/AGENTS.md": "v1/"}


def test_a_package_below_has_a_set_up_of_its_own(top):
    names = ("pkg/.claude/CLAUDE.md", "pkg/.claude/rules/a.md")
    plant(top, {name: name for name in (*names, "pkg/.agents/skills/pack/SKILL.md")})
    assert {path: each.applies_to for path, each in instructions(top).items()} == dict.fromkeys(
        names, "pkg/"
    )
    assert [each.name for each in read_skills(Repository(top))] == ["pack"]


def test_rules_and_commands_may_be_in_any_folder_or_behind_a_link(top):
    plant(top, {".claude/rules/build/a.md": "a", "docs/b.md": "b"})
    plant(top, {".claude/commands/build/docker.md": "Build it."})
    (top / ".claude/rules/shared").symlink_to("../../docs")
    (top / "docs/circle").symlink_to("../.claude/rules")
    assert list(instructions(top)) == [".claude/rules/build/a.md", ".claude/rules/shared/b.md"]
    assert [each.name for each in read_skills(Repository(top))] == ["build:docker"]


def test_another_users_repository_above_the_directory_is_not_its_own(top):
    plant(top, {"AGENTS.md": "Theirs.", "mine/a.py": ""})
    if os.geteuid() != 0:
        pytest.skip("only root can give a file away")
    os.chown(top / ".git", 12345, 12345)
    assert instructions(top / "mine") == {}


def test_a_linked_copy_is_given_once_and_what_the_cli_loads_not_at_all(top):
    plant(top, {"AGENTS.md": "Use tabs.", "GEMINI.md": "Be brief.", "api/AGENTS.md": "Log it."})
    for folder in (top, top / "api"):
        (folder / "CLAUDE.md").symlink_to("AGENTS.md")
    assert [text_for(top).count(text) for text in ("Use tabs.", "Log it.")] == [1, 1]
    assert "Log it." not in text_for(top, loaded=["nested CLAUDE.md"])
    assert "Use tabs." not in text_for(top, loaded=["CLAUDE.md"])
    assert "Be brief." in text_for(top, loaded=["CLAUDE.md"])


def test_what_does_not_fit_is_named(top):
    plant(top, {"AGENTS.md": "a" * 5_000, "CLAUDE.md": "Be brief.", "api/AGENTS.md": "b" * 900})
    text = text_for(top, limit=2_000)
    assert len(text) < 2_000 and "Cut here" in text
    assert text.endswith("- CLAUDE.md\n- api/AGENTS.md (applies to api/)")


def test_the_walk_for_nested_files_is_bounded_and_takes_the_nearest(top, monkeypatch):
    monkeypatch.setattr(source_folders, "MAX_FOLDERS", 3)
    plant(top, {"a/AGENTS.md": "a", "a/deep/AGENTS.md": "deep", "b/AGENTS.md": "b"})
    assert list(instructions(top)) == ["a/AGENTS.md", "b/AGENTS.md"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_reads_alike_however_it_was_saved(top, encoding, newline):
    plant(top, {SKILL: ""})
    text = "---\ndescription: Café “release”\n---\nTag it.\nPush it.\n"
    (top / SKILL).write_text(text, encoding, newline=newline)
    [found] = read_skills(Repository(top))
    assert (found.description, found.body) == ("Café “release”", "Tag it.\nPush it.")


@pytest.mark.parametrize(
    ("text", "description"),
    [
        ("---\ndescription: Use when: it is late\n---\nGo.", "Use when: it is late"),
        ("---\ndescription: >\n  Two\n  lines\n---\nGo.", "Two lines"),
        ("---\nargument-hint: [a] [b]\ndescription: >\n  Two\n  lines\n---\nGo.", "Two lines"),
        ("---\n- not\n- fields\n---\nGo.", "Go."),
        ("# Cut a release\nGo.", "Cut a release"),
    ],
)
def test_front_matter_as_people_write_it(top, text, description):
    found = skill(top, text)
    assert (found.name, found.description) == ("release", description)


@pytest.mark.parametrize(
    ("body", "arguments", "filled"),
    [
        ("Tag $ARGUMENTS.", "v1 now", "Tag v1 now."),
        ("$2 $1 $3", 'a "b c"', "b c a $3"),
        ("$2 $1", "“a b” c", "c a b"),
        ("$0 $ARGUMENTS[1]", "it's late", "it's late"),
        ("It costs $1.50 or $10.", "a", "It costs $1.50 or $10."),
        ("$1 $2", r"'$2' '\1'", r"$2 \1"),
        ("Run ${CLAUDE_SKILL_DIR}/tag", "", "Run .claude/skills/release/tag"),
    ],
)
def test_arguments_go_in_their_places(top, body, arguments, filled):
    assert skill(top, body).instructions(arguments) == filled


def test_a_skill_that_is_only_for_people_is_not_offered_to_the_agent(top):
    skill(top, "---\ndisable-model-invocation: true\n---\nDeploy it.")
    assert text_for(top) == ""


def test_a_subagent_keeps_its_tools_and_loses_its_hooks(top):
    fields = "name: strict\ndescription: Reviews\ntools: Read, Bash(git log:*)\nhooks: {Stop: []}"
    plant(top, {".claude/agents/a.md": f"---\n{fields}\n---\nBe strict."})
    [found] = read_subagents(Repository(top))
    assert (found.name, found.tools) == ("strict", ("Read", "Bash(git log:*)"))
    assert "Stop" not in repr(found)


def test_deny_rules_keep_their_meaning_from_a_subfolder(top):
    rules = ["Read(/keys/**)", "Read(*.pem)", "Read(//etc/x)", "Bash(./deploy/go:*)"]
    plant(top, {".claude/settings.json": {"permissions": {"deny": rules}}, "api/a.py": ""})
    assert read_denials(top).rules == ("Read(./keys/**)", *rules[1:4])
    assert read_denials(top / "api").rules == (f"Read(/{top}/keys/**)", *rules[1:4])


@pytest.mark.parametrize("text", ["{,}", "[]", json.dumps({"permissions": {"deny": "Read"}})])
def test_unreadable_settings_are_named_and_the_others_hold(top, text):
    local = {"permissions": {"deny": ["WebFetch"]}}
    plant(top, {".claude/settings.json": text, ".claude/settings.local.json": local})
    denials = read_denials(top)
    assert denials.rules == ("WebFetch",)
    assert ["`.claude/settings.json`" in problem for problem in denials.problems] == [True]


def test_an_entry_that_is_no_rule_is_named_and_a_windows_path_is_understood(top):
    rules = ["Read(./secrets/**", 7, "Read(conf\\prod.yml)", "Bash(git\xa0push)"]
    plant(top, {".claude/settings.json": {"permissions": {"deny": rules}}})
    denials = read_denials(top)
    assert denials.rules == ("Read(./conf/prod.yml)", "Bash(git push)")
    assert len(denials.problems) == 2 and "Read(./secrets/**" in denials.problems[0]


def test_what_a_cli_would_fail_to_load_is_given_to_it(top):
    named = "---\nname: {}\ndescription: Described\n---\nGo."
    skills = {name: f".agents/skills/{name}/SKILL.md" for name in ("usual", "unnamed", "marked")}
    plant(top, {skills["usual"]: named.format("usual"), skills["unnamed"]: "Go."})
    plant(top, {skills["marked"]: "\ufeff" + named.format("marked")})
    (top / "AGENTS.md").write_text("Use tabs.", "utf-16")
    text = text_for(top, loaded=["AGENTS.md", ".agents/skills"])
    assert [path in text for path in skills.values()] == [False, True, True]
    assert "Use tabs." in text


def test_a_folder_is_listed_again_only_when_a_name_in_it_has_changed(top, monkeypatch):
    plant(top, {"a/deep/code.py": "", "b/AGENTS.md": "b", "c/code.py": ""})
    assert list(instructions(top)) == ["b/AGENTS.md"]
    plant(top, {"c/AGENTS.md": "c"})  # within one step of the file system's clock
    assert list(instructions(top)) == ["b/AGENTS.md", "c/AGENTS.md"]

    monkeypatch.setattr(source_folders, "CLOCK_STEP_SECONDS", -1)
    instructions(top)
    listed = []
    entries_of = source_folders.entries_of
    monkeypatch.setattr(source_folders, "entries_of", lambda p: listed.append(p) or entries_of(p))
    deep = top / "a/deep"
    before = deep.stat().st_ctime_ns
    while deep.stat().st_ctime_ns == before:
        (deep / "AGENTS.md").unlink(missing_ok=True)
        plant(top, {"a/deep/AGENTS.md": "deep"})
    assert list(instructions(top)) == ["b/AGENTS.md", "c/AGENTS.md", "a/deep/AGENTS.md"]
    assert listed == [str(deep)]
