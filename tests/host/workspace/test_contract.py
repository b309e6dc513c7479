"""File contracts, repair and undo, on real repositories."""

import re
from dataclasses import replace

import pytest

from backends.types import Access, BackendEventResult
from gateway.host.workspace.contracts.contract import Contract, matches
from gateway.model.runner import Constraints, Job
from tests.host.scripted import (
    Scripted,
    cut_short,
    finish,
    is_hanging,
    outcome_of,
    sh,
    shell,
    spec,
    then_hang,
    until,
)

API_ONLY = Constraints(allowed_globs=("src/api/**",), forbidden_globs=("src/db/**",))
TREE = (
    "find . -path ./.git -prune -o ! -type d -printf '%p %m %y\\n' -type f -exec cksum {} + | sort"
)


def patch_in(outcome):
    return re.search(r"`([^`]+\.patch)`", outcome.text)[1]


@pytest.mark.parametrize(
    ("glob", "path", "expected"),
    [
        ("src/*", "src/db/x.py", False),
        ("src/**", "src/db/.hidden", True),
        ("src/db", "src/db/x.py", True),
        ("./src/db/", "src/db/x.py", True),
        ("src/db", "src/dbx.py", False),
        ("**/*.{sql,db}", "a.sql", True),
        ("*.md", "docs/a.md", False),
        ("**", "../outside", False),
    ],
)
def test_globs(glob, path, expected):
    assert matches(path, [glob]) is expected


@pytest.mark.slow
@pytest.mark.parametrize(
    "breach",
    [
        "echo x >> src/db/b.py",
        "echo x > 'src/db/new file'",
        "rm -r src/db",
        "chmod +x src/db/b.py",
        "echo x >> README; git commit -qm sneaky README",
        "git mv README NOTES",
        "echo x > src/db/ignored.log",
        "echo x >> src/db/old.log",
        "rm src/db/build/kept",
        "rm -r src/db; ln -s ../../outside src/db",
        "rm README; mkdir README; touch README/x",
        "printf '\\0\\377' > \"$(printf 'odd\\n\\377[name]')\"",
    ],
)
async def test_a_breach_is_reverted_and_allowed_changes_stay(host, repo, breach):
    sh(repo, "mkdir src/db/build ../outside; echo 1 | tee src/db/old.log src/db/build/kept")
    sh(repo, "echo mine >> README; echo mine > untracked")
    before = sh(repo, TREE)
    runner = await host(Scripted(shell(f"{breach}; echo ok > src/api/new.py")), repair_rounds=0)
    outcome = await finish(runner, spec(constraints=API_ONLY))
    assert outcome.is_error and "Unresolved" in outcome.text
    assert outcome.changed == ("src/api/new.py",)
    (repo / "src/api/new.py").unlink()
    assert sh(repo, TREE) == before
    assert not sh(repo, "ls ../outside")


async def test_a_rename_into_the_allowed_files_is_caught_and_its_patch_applies(host, repo):
    runner = await host(Scripted(shell("git mv src/db/b.py src/api/b.py")), repair_rounds=0)
    outcome = await finish(runner, spec(constraints=API_ONLY))
    assert (repo / "src/db/b.py").read_text() == "db\n"
    sh(repo, f"git apply {patch_in(outcome)}")
    assert not (repo / "src/db/b.py").exists()


async def test_a_breach_that_the_agent_mends_is_no_error(host, repo):
    agent = Scripted(shell("touch src/db/x src/api/y"), shell("rm src/db/x", "removed it"))
    outcome = await finish(await host(agent), spec(constraints=API_ONLY))
    assert (outcome.is_error, outcome.changed) == (False, ("src/api/y",))
    assert "Fix these" not in agent.requests[0].prompt
    assert agent.requests[1].session_id == "claude-1"
    for words in ("Fix these specific issues only", "src/db/x", "files matching: src/api/**"):
        assert words in agent.requests[1].prompt


@pytest.mark.slow
async def test_a_failing_check_is_repaired_in_round_two(host, repo):
    check = "touch by-product; env > ../env; grep good src/api/a.py || { echo no good; exit 3; }"
    agent = Scripted(shell("echo bad > src/api/a.py"), shell("echo good > src/api/a.py", "fixed"))
    runner = await host(agent, environ={"SLACK_BOT_TOKEN": "xoxb-1", "OTHER": "1"})
    outcome = await finish(runner, spec(constraints=API_ONLY, check_command=check))
    assert (outcome.is_error, outcome.changed) == (False, ("src/api/a.py",))
    assert "exited with 3\n  > no good" in agent.requests[1].prompt
    assert [charge.iteration for charge in outcome.charges] == [1, 2]
    assert outcome.text.endswith("1 file changed, 1 insertion(+), 1 deletion(-)\n```")
    assert not re.search("SLACK|OTHER", (repo / "../env").read_text())


@pytest.mark.slow
async def test_a_report_that_the_check_rewrites_is_not_the_agents(host, repo):
    runner = await host(Scripted(shell("touch new.py"), shell("echo x >> README")))
    check = "echo ran >> report; echo formatted >> new.py"
    await finish(runner, spec(check_command=check))
    assert (await finish(runner, spec(check_command=check))).changed == ("README", "new.py")


@pytest.mark.slow
async def test_the_check_may_rewrite_only_its_own_files_outside_the_contract(host, repo):
    sh(repo, "echo mine > notes")
    runner = await host(Scripted(*(shell(f"touch src/api/{n}") for n in "123")), repair_rounds=0)
    check = "echo ran | tee -a report src/db/cache.log"
    for conversation in "12":
        turn = spec(conversation=conversation, constraints=API_ONLY, check_command=check)
        outcome = await finish(runner, turn)
        assert (outcome.is_error, outcome.changed) == (False, (f"src/api/{conversation}",))
    outcome = await finish(runner, spec(constraints=API_ONLY, check_command="echo x >> notes"))
    assert "Reverted" in outcome.text


@pytest.mark.slow
async def test_rounds_are_bounded_and_the_rest_is_reported(host, repo):
    agent = Scripted(shell("seq 100 | tee a b"), "no", "no", "never asked")
    limits = Constraints(max_changed_files=1, max_diff_bytes=100)
    outcome = await finish(await host(agent), spec(constraints=limits, check_command="false"))
    assert (outcome.is_error, len(agent.requests), outcome.changed) == (True, 3, ("a", "b"))
    for words in ("2 changed files", "bytes of diff", "`false` exited with 1"):
        assert words in outcome.text


async def test_a_question_is_not_blamed_for_a_failing_check(host, repo):
    outcome = await finish(await host(Scripted("it is 4")), spec(check_command="false"))
    assert (outcome.text, outcome.is_error) == ("it is 4", False)


@pytest.mark.slow
async def test_scope_narrows_and_globs_start_at_the_workspace(host, repo):
    agent = Scripted(shell("touch api/x.py api/x.md db/x.py ../top.py"))
    runner = await host(agent, workspace=repo / "src", repair_rounds=0)
    turn = spec(constraints=Constraints(allowed_globs=("api/**",)), scope=("**/*.py",))
    assert (await finish(runner, turn)).changed == ("src/api/x.py",)


def test_a_repositorys_globs_narrow_its_channels(work):
    only_theirs = Constraints(also_allowed_globs=("**/*.py",))
    assert Contract(only_theirs, (), work, work).has_globs
    both = Contract(replace(only_theirs, allowed_globs=("src",)), (), work, work)
    paths = ("src/a.py", "src/a.md", "a.py")
    assert [path for path in paths if not both.objection(path)] == ["src/a.py"]


@pytest.mark.slow
async def test_a_file_that_stops_being_ignored_is_never_deleted(host, repo):
    sh(repo, "echo precious > mine.log; sleep 0.02")
    runner = await host(Scripted(shell(": > .gitignore")), repair_rounds=0)
    await finish(runner, spec(constraints=API_ONLY))
    assert (repo / "mine.log").read_text() == "precious\n"
    assert not sh(repo, "git status --porcelain")


@pytest.mark.slow
async def test_a_nested_repository_is_reported_and_left_alone(host, repo):
    runner = await host(Scripted(shell("git init -q vendor; touch vendor/x")), repair_rounds=0)
    outcome = await finish(runner, spec(constraints=API_ONLY))
    assert outcome.is_error and "no copy to put back: `vendor`" in outcome.text


@pytest.mark.slow
async def test_stopped_and_failed_turns_are_held_to_the_contract(host, repo):
    async def fail(request, on_event, authorize):
        sh(repo, "touch src/db/y")
        return BackendEventResult("out of steps", is_error=True)

    runner = await host(Scripted(then_hang(shell("touch src/db/x src/api/x")), fail))
    await runner.start(turn := spec(constraints=API_ONLY))
    await until(runner, turn, is_hanging)
    await runner.cancel(turn.run_id)
    outcome = await outcome_of(runner, turn)
    assert (outcome.stopped, outcome.changed) == (True, ("src/api/x",))
    assert "Reverted" in (await finish(runner, spec(constraints=API_ONLY))).text
    assert sh(repo, "ls src/db") == "b.py"


@pytest.mark.slow
async def test_a_resumed_turn_counts_from_its_first_attempt(host, repo):
    await cut_short(host, "touch src/db/x src/api/x", turn := spec(constraints=API_ONLY))
    runner = await host(Scripted("nothing left to do"), repair_rounds=0)
    assert "cut short" in (await finish(runner, spec(job=Job.UNDO))).text
    outcome = await finish(runner, replace(turn, run_id="again", interrupted=()))
    assert (outcome.changed, sh(repo, "ls src/db")) == (("src/api/x",), "b.py")


@pytest.mark.slow
async def test_a_turn_that_is_never_continued_is_reported_and_can_be_undone(host, repo):
    before = sh(repo, TREE)
    await cut_short(host, "touch src/db/x.log src/api/x", spec(constraints=API_ONLY))
    runner = await host(Scripted("something else"))
    [notice] = (await finish(runner, spec(constraints=API_ONLY))).notices
    assert "`src/db/x.log`." in notice and "src/api" not in notice
    first = spec(job=Job.UNDO)
    for request in (first, replace(first, run_id="after-a-restart")):
        listed = await finish(runner, request)
        assert "`!undo` again" in listed.text and "2 files changed" in listed.text
        assert (repo / "src/api/x").exists()
    undone = await finish(runner, spec(job=Job.UNDO))
    assert sh(repo, TREE) == before
    sh(repo, f"git apply {patch_in(undone)}; test -e src/db/x.log")


@pytest.mark.slow
async def test_a_contract_locks_the_directory_against_another_host(host, repo, tmp_path):
    holder = await host(Scripted(then_hang()))
    other = await host(agent := Scripted("my turn"), data_dir=tmp_path / "other")
    await holder.start(first := spec(constraints=API_ONLY))
    await until(holder, first, is_hanging)
    await other.start(second := spec(conversation="c2"))
    await until(other, second, lambda progress: "Waiting" in progress.blocked)
    assert not agent.requests
    assert not (await finish(holder, spec(job=Job.DIFF))).is_error
    await holder.cancel(first.run_id)
    assert (await outcome_of(other, second)).text == "my turn"


async def test_outside_git_a_contract_means_read_only_and_commands_say_why(host):
    runner = await host(agent := Scripted("hello"))
    outcome = await finish(runner, spec(constraints=API_ONLY, worktree=True))
    assert (outcome.text, agent.requests[0].access) == ("hello", Access.READ_ONLY)
    assert "git init" in outcome.notices[0]
    for job in (Job.DIFF, Job.UNDO, Job.REVIEW, Job.PUBLISH):
        assert "not in a git repository" in (await finish(runner, spec(job=job))).text


async def test_undo_survives_a_restart_and_leaves_git_alone(host, repo):
    sh(repo, "echo s >> README; git stash -q; echo staged >> README; git add .; echo u >> README")
    git_state = "find .git -type f -exec cksum {} + | sort"
    files, repository = sh(repo, TREE), sh(repo, git_state)
    runner = await host(Scripted(shell("echo x >> README; rm src/db/b.py; touch new"), "a chat"))
    await finish(runner, spec())
    await finish(runner, spec())
    await runner.close()
    outcome = await finish(await host(Scripted()), spec(job=Job.UNDO))
    assert (sh(repo, TREE), sh(repo, git_state)) == (files, repository)
    sh(repo, f"git apply {patch_in(outcome)}; test -e new")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("turn", "later"),
    [
        ("echo x >> README; touch new", "echo mine >> README"),
        ("rm README", "mkdir README; touch README/mine"),
        ("rm -r src/db", "touch src/db"),
    ],
)
async def test_undo_refuses_to_destroy_a_later_edit(host, repo, turn, later):
    runner = await host(Scripted(shell(turn)))
    await finish(runner, spec())
    sh(repo, later)
    before = sh(repo, TREE)
    outcome = await finish(runner, spec(job=Job.UNDO))
    assert outcome.is_error and "later edits" in outcome.text
    assert sh(repo, TREE) == before


@pytest.mark.slow
async def test_each_undo_goes_back_one_turn_even_if_it_is_repeated_after_a_kill(host, work):
    sh(work, "git init -q")
    runner = await host(
        Scripted(shell("echo 1 > a"), shell("echo 2 > a; git add a; git commit -qm a"))
    )
    await finish(runner, spec())
    await finish(runner, spec())
    await finish(runner, undo := spec(job=Job.UNDO))
    await finish(runner, replace(undo, run_id="again"))
    assert (work / "a").read_text() == "1\n"
    await finish(runner, spec(job=Job.UNDO))
    assert not (work / "a").exists()
    assert "nothing to undo" in (await finish(runner, spec(job=Job.UNDO))).text


@pytest.mark.slow
async def test_the_gateways_own_files_are_never_part_of_a_change(host, repo):
    agent = Scripted(shell("echo 2 > .env; touch state/threadhand.db a"))
    runner = await host(agent, data_dir=repo / "state", env_file=repo / ".env")
    assert (await finish(runner, spec())).changed == ("a",)


@pytest.mark.slow
async def test_checkpoints_run_no_hook_or_program_that_the_agent_configured(host, repo):
    trap = """printf '#!/bin/sh\\ntouch ../ran' > .git/trap; chmod +x .git/trap; echo x >> README
        git config core.fsmonitor .git/trap; git config diff.external .git/trap
        cp .git/trap .git/hooks/post-index-change"""
    runner = await host(Scripted(shell(trap)))
    await finish(runner, spec())
    assert "+x" in (await finish(runner, spec(job=Job.DIFF))).text
    await finish(runner, spec(job=Job.UNDO))
    assert not (repo / "../ran").exists()


@pytest.mark.slow
async def test_the_answer_survives_an_agent_that_breaks_the_repository(host, repo):
    runner = await host(Scripted(shell("echo junk > .git/index", "the answer")))
    outcome = await finish(runner, spec(constraints=API_ONLY))
    assert outcome.is_error and "\n\nthe answer\n\n" in outcome.text
    assert "could not be checked" in outcome.text


@pytest.mark.slow
async def test_a_glob_forbidden_across_a_restart_does_not_make_old_files_new(host, repo):
    sh(repo, "echo mine > src/db/mine.log")
    runner = await host(Scripted(then_hang()))
    await runner.start(turn := spec())
    await until(runner, turn, is_hanging)
    await runner.close()
    resumed = replace(turn, constraints=API_ONLY, interrupted=())
    assert not (await finish(await host(Scripted("ok"), repair_rounds=0), resumed)).is_error
    assert (repo / "src/db/mine.log").exists()
