"""`!pr`, above all for a second time, with a bare remote on the same disk."""

import asyncio
from dataclasses import replace

import pytest

from backends.types import ToolKind, ToolState
from gateway.host.jobs.publishing.remote import Remote
from gateway.model.publishing import Publishing
from gateway.model.runner import Constraints, Job, ToolRecord
from tests.host.jobs.publishing.team import BRANCH, COMMIT
from tests.host.scripted import ALLOW, DENY, finish, is_hanging, outcome_of, sh, then_hang, until
from tests.host.workspace.test_worktrees import remote_branches, script

pytestmark = pytest.mark.slow

NO_DB = Constraints(forbidden_globs=("src/db/**",))


async def test_a_reviewers_commits_are_taken_in_and_not_held_against_the_contract(clone_team):
    team = clone_team
    await team.ship("touch a", constraints=NO_DB)
    theirs = team.reviewer(f"echo theirs > src/db/b.py; {COMMIT} theirs")
    await team.work(f"touch b; {COMMIT} own; touch c", constraints=NO_DB)
    outcome = await team.pr(
        constraints=NO_DB, meanwhile=lambda: team.reviewer(f"touch late; {COMMIT} late")
    )
    [card] = team.cards
    assert "2 files changed" in card.diffstat and "Left out" not in outcome.text
    assert team.files() == ["a", "b", "c", "late", "src/db/b.py"]
    assert {"own", "late"} < set(team.log()) and theirs in team.remote(f"rev-list {BRANCH}")

    again = await team.pr()
    assert "nothing new" in again.text and not team.cards and not again.published


async def test_a_conflict_goes_to_the_agent_and_is_not_pushed_half_done(team):
    await team.ship("echo one > a")
    theirs = team.reviewer(f"echo theirs > a; touch extra; {COMMIT} theirs")
    await team.work("echo ours > a; touch new")
    refused = await team.pr("true", "true", "true")
    assert refused.is_error and "`a`" in refused.text and team.tip() == theirs
    assert sh(team.directory, "cat a; git status -s") == "ours\n M a\n?? new"

    await team.pr("grep -q theirs a; grep -q ours a; echo both > a")
    assert "(conflict) a:" in team.agent.requests[-2].prompt
    assert team.log() == ["Work", "theirs", "Work"] and team.files() == ["a", "extra", "new"]
    assert team.remote(f"show {BRANCH}:a") == "both"


async def test_a_merge_that_a_kill_cut_short_is_finished(team):
    await team.ship("echo one > a")
    theirs = team.reviewer(f"echo theirs > a; {COMMIT} theirs")
    await team.work(f"echo ours > a; {COMMIT} own")
    team.agent.steps = [then_hang()]
    await team.runner.start(turn := team.turn(job=Job.PUBLISH))
    await until(team.runner, turn, is_hanging)
    await team.restart()
    await team.pr("echo both > a")
    assert team.remote(f"show {BRANCH}:a") == "both"
    assert team.remote(f"rev-parse {BRANCH}^2") == theirs


@pytest.mark.parametrize(
    ("ours", "steps", "reason"),
    [
        ("printf 'ours\\0' > a", [], "as text"),
        ("echo ours > a", ["git reset -q --hard; echo ours > a"], "did not resolve"),
    ],
)
async def test_no_way_round_a_conflict_loses_the_reviewers_work(team, ours, steps, reason):
    await team.ship("echo one > a")
    theirs = team.reviewer(f"echo theirs > a; touch extra; {COMMIT} theirs")
    await team.work(ours)
    assert reason in (await team.pr(*steps)).text and team.tip() == theirs


async def test_a_forced_push_replaces_only_our_own_commits(team):
    await team.ship("echo secret > a")
    team.reviewer(f"echo theirs > src/db/b.py; {COMMIT} theirs")
    await team.work("echo clean > a; git commit -qa --amend -m amended")
    await team.pr(constraints=NO_DB)
    assert "forced push" in team.cards[0].remarks[0]
    assert team.log() == ["amended", "theirs"] and team.remote(f"show {BRANCH}:a") == "clean"
    assert team.remote(f"log -1 --format=%an {BRANCH}") == "reviewer"

    await team.ship(f"git reset -q --hard main; touch b; {COMMIT} anew")  # the copy is theirs too
    assert team.log() == ["anew", "theirs"] and team.files() == ["b", "src/db/b.py"]


@pytest.mark.parametrize(
    "update",
    [
        "git merge -q origin/main",
        "git reset -q --hard origin/main; touch instead; git add .; git commit -qm instead",
    ],
)
async def test_what_a_reviewer_did_to_the_branch_stands(team, update):
    await team.ship("touch a", constraints=NO_DB)
    team.reviewer(f"echo base > src/db/b.py; {COMMIT} base", branch="main")
    theirs = team.reviewer(update)
    files = team.files()
    await team.ship("touch b", constraints=NO_DB)
    assert team.remote(f"rev-parse {BRANCH}^") == theirs and team.files() == sorted([*files, "b"])
    assert not any("forced" in remark for remark in team.cards[0].remarks)


async def test_a_squash_for_the_contract_keeps_the_reviewers_commits_and_the_base(team):
    await team.ship("touch a")
    theirs = team.reviewer(f"echo theirs > src/db/theirs; {COMMIT} theirs")
    base = team.reviewer(f"echo base > src/db/b.py; {COMMIT} base", branch="main")
    await team.work(f"git pull -q --no-rebase origin main; touch b src/db/ours; {COMMIT} breach")
    outcome = await team.pr(constraints=NO_DB)
    assert "Left out under the file contract: `src/db/ours`." in outcome.text
    assert team.remote(f"rev-parse {BRANCH}^^1 {BRANCH}^^2").split() == [theirs, base]
    assert team.files() == ["a", "b", "src/db/theirs"]


async def test_a_deleted_branch_is_made_again_from_the_agents_own_branch(team):
    await team.ship("touch a")
    team.remote(f"branch -qD {BRANCH}")
    sh(team.repo, "git fetch -q --prune")
    await team.ship("git checkout -qb mine; touch b")
    assert team.files() == ["a", "b"]


async def test_a_name_that_is_taken_at_the_last_moment_is_not_shared(team):
    await team.work("touch a")
    hook = f"rm $0; git -C {team.url} --git-dir=. branch {BRANCH} main"
    script(team.repo / ".git/hooks/pre-push", hook)
    outcome = await team.pr()
    assert (outcome.published.branch, len(team.cards)) == (f"{BRANCH}-2", 1)
    assert team.log() == []


async def test_conversations_that_publish_the_same_at_once_get_a_branch_each(team):
    for conversation in "12":
        await team.work("touch a", conversation=conversation)
    turns = [team.turn(job=Job.PUBLISH, conversation=conversation) for conversation in "12"]
    outcomes = await asyncio.gather(*(finish(team.runner, turn, ALLOW) for turn in turns))
    assert len({outcome.published.branch for outcome in outcomes}) == 2


async def test_a_branch_that_was_pushed_under_its_local_name_keeps_that(team):
    message = "-m First -m 'Requested-by: alice'"
    await team.work(f"echo 1 > a; git add a; git commit -q {message}; git push -q origin HEAD")
    outcome = await team.ship("echo 2 > a; git commit -qa --amend -m Second")
    assert outcome.published.branch == "threadhand/c1"
    assert team.remote("log --format=%s main..threadhand/c1") == "Second"


async def test_someones_own_branch_is_pushed_to_but_never_the_base(team):
    team.remote("branch feature main")
    theirs = team.reviewer(f"touch theirs; {COMMIT} theirs", branch="feature")
    team.publishing = Publishing(branch="feature")
    await team.ship("touch a")
    assert team.remote("rev-parse feature^") == theirs
    await team.work("touch b")
    assert "never pushed" in (await team.pr(publishing=Publishing(branch="main"))).text


async def test_a_refusal_is_told_plainly(clone_team):
    team = clone_team
    await team.work("touch a")
    script(team.url / "hooks/pre-receive", "echo Ask the admin; false")
    refused = await team.pr()
    assert "Ask the admin" in refused.text and "rejected" not in refused.text
    sh(team.repo, "mv ../remote.git ../moved.git")
    unreachable = await team.pr(decision=DENY)
    assert "could not be read" in unreachable.text
    assert str(team.repo) not in refused.text + unreachable.text and not refused.published


async def test_a_kill_or_a_stop_during_the_push_loses_nothing(team, monkeypatch):
    has_pushed, go_on = asyncio.Event(), asyncio.Event()
    push = Remote.push

    async def push_and_wait(*args, **options):
        result = await push(*args, **options)
        has_pushed.set()
        await go_on.wait()
        return result

    async def start(turn):
        has_pushed.clear()
        await team.runner.start(turn)
        following = asyncio.create_task(outcome_of(team.runner, turn, ALLOW))
        await has_pushed.wait()
        return following

    monkeypatch.setattr(Remote, "push", push_and_wait)
    await team.work("touch a")
    (await start(turn := team.turn(job=Job.PUBLISH))).cancel()
    await team.restart()
    outcome = await team.run(replace(turn, run_id="again", interrupted=()))
    assert (outcome.published.commit, team.cards) == (team.tip(), [])
    assert remote_branches(team.repo) == ["main", BRANCH]

    await team.work("touch b")
    following = await start(turn := team.turn(job=Job.PUBLISH))
    await team.runner.cancel(turn.run_id)
    go_on.set()
    outcome = await following
    assert outcome.stopped and outcome.published.commit == team.tip()


@pytest.mark.parametrize("arrives", ["before the second", "during the second"])
async def test_a_push_that_arrives_long_after_a_kill_is_known_as_ours(team, monkeypatch, arrives):
    is_sent = asyncio.Event()

    async def send_and_hang(*args, **options):
        is_sent.set()
        await asyncio.Event().wait()

    await team.work("touch a")
    with monkeypatch.context() as patch:
        patch.setattr(Remote, "push", send_and_hang)
        await team.runner.start(turn := team.turn(job=Job.PUBLISH))
        following = asyncio.create_task(outcome_of(team.runner, turn, ALLOW))
        await is_sent.wait()
        following.cancel()
        await team.restart()
    if arrives == "before the second":
        late = f"git push -q --no-verify origin HEAD:refs/heads/{BRANCH}"
        script(team.repo / ".git/hooks/pre-push", f"rm $0; {late}")
    else:
        script(team.url / "hooks/update", "rm $0; git update-ref $1 $3")
    outcome = await team.run(replace(turn, run_id="again", interrupted=()))
    assert remote_branches(team.repo) == ["main", BRANCH]
    assert (outcome.published.branch, outcome.published.commit) == (BRANCH, team.tip())


@pytest.mark.parametrize(
    "deletion",
    [
        f"git rm -q leak; {COMMIT} deleted; git merge -q origin/main",
        "git rm -q leak; git commit -q --amend --no-edit; git rebase -q origin/main",
    ],
    ids=["with a merge", "by amending"],
)
async def test_the_agents_rebase_does_not_bring_back_what_a_reviewer_deleted(team, deletion):
    await team.ship("touch a; echo secret > leak")
    team.reviewer(f"echo base > README; {COMMIT} base", branch="main")
    theirs = team.reviewer(deletion)
    await team.ship("git pull -q --rebase origin main; echo more > b")
    assert team.files() == ["a", "b"] and theirs in team.remote(f"rev-list {BRANCH}")


async def test_the_agents_squash_does_not_bring_back_what_a_reviewer_deleted(team):
    await team.ship("touch a; echo secret > leak")
    team.reviewer(f"echo theirs > x; {COMMIT} theirs")
    await team.pr()
    team.reviewer("git rm -q leak; git commit -q --amend --no-edit")
    await team.ship(f"git reset -q --soft main; touch b; {COMMIT} squashed")
    assert team.files() == ["a", "b", "x"]


@pytest.mark.parametrize("has_merged_again", [False, True])
async def test_a_forced_push_over_our_merge_of_the_base_reverts_none_of_it(team, has_merged_again):
    merge = "git pull -q --no-rebase --no-edit origin main"
    first = (await team.ship("touch a")).commit
    team.reviewer(f"echo 1 > base; {COMMIT} base", branch="main")
    await team.ship(merge)
    team.reviewer(f"git reset -q --hard {first}; touch x; {COMMIT} theirs")
    team.reviewer(f"echo 2 > later; {COMMIT} later", branch="main")
    await team.ship(f"{merge if has_merged_again else 'true'}; touch b")
    assert team.files() == ["a", "b", "x"]


async def test_a_commit_that_repeats_an_earlier_one_is_copied_too(team):
    await team.ship("touch a")
    again = "git revert --no-edit HEAD"
    team.reviewer(f"echo theirs > x; {COMMIT} theirs; {again}; {again}")
    rewrite = f"git fetch -q; git commit -q --amend -m amended; git cherry-pick origin/{BRANCH}~2"
    await team.ship(rewrite)
    assert team.files() == ["a", "x"] and len(team.log()) == 4


async def test_a_reviewers_change_outlives_the_commit_that_it_was_squashed_into(team):
    await team.ship("touch a")
    team.reviewer(f"echo theirs > x; {COMMIT} theirs")
    await team.ship(f"git pull -q origin {BRANCH}; git reset -q --soft main; {COMMIT} squashed")
    await team.ship(f"git reset -q --hard main; touch b; {COMMIT} anew")
    assert "x" in team.files()


async def test_going_back_to_a_commit_that_a_reviewer_has_amended_keeps_the_amendment(team):
    first = (await team.ship("echo ours > a")).commit
    team.reviewer("echo theirs >> README; git commit -qa --amend --no-edit")
    await team.ship("touch b")
    await team.ship(f"git reset -q --hard {first}; touch c")
    assert team.files() == ["README", "a", "c"]


async def test_our_commits_stay_ours_when_a_reviewer_rebases_them(team):
    await team.ship("touch a; echo secret > leak")
    team.reviewer(f"echo base > README; {COMMIT} base", branch="main")
    team.reviewer("git rebase -q origin/main")
    await team.pr()
    await team.ship("git rm -q leak; git commit -q --amend -m amended")
    assert (team.log(), team.files()) == (["amended"], ["a"])


async def test_a_commit_whose_copy_had_a_conflict_is_copied_only_once(team):
    await team.ship("echo one > a")
    team.reviewer(f"echo theirs > a; {COMMIT} theirs")
    await team.work("echo ours > a; git commit -qa --amend -m amended")
    await team.pr("echo both > a", decision=DENY)
    outcome = await team.pr()
    assert team.log() == ["amended", "theirs"], outcome.text


async def test_the_copy_of_a_commit_that_a_reviewer_takes_back_is_not_pushed(team):
    await team.ship("touch a")
    team.reviewer(f"echo secret > leak; {COMMIT} theirs")
    await team.work("touch b; git add b; git commit -q --amend -m amended")
    await team.pr(meanwhile=lambda: team.reviewer("git reset -q --hard HEAD^"))
    assert team.files() == ["a", "b"] and "theirs" not in team.log()


async def test_a_hook_that_formats_and_fails_is_given_a_second_try(team):
    team.fields = {}  # in the shared checkout, where each `!pr` starts from a new copy
    await team.work("echo untidy > a")
    script(team.repo / ".git/hooks/pre-commit", "grep -qx tidy a || { echo tidy > a; false; }")
    assert (await team.pr()).published
    assert team.remote(f"show {BRANCH}:a") == "tidy"


@pytest.mark.parametrize("hook", ["pre-commit", "pre-push"])
async def test_the_agent_is_told_once_why_a_hook_refused(team, hook):
    await team.work("touch a")
    script(team.repo / ".git/hooks" / hook, "echo Line too long; false")
    refused = await team.pr()
    assert refused.text.startswith("Nothing was pushed") and "hook" in refused.text
    assert "Line too long" in refused.text and str(team.repo.parent) not in refused.text

    await team.work("touch b")
    assert "Line too long" in team.agent.requests[-1].prompt
    await team.work("touch c")
    assert "Line too long" not in team.agent.requests[-1].prompt


async def test_a_second_card_says_that_a_restart_spent_the_first(team):
    await team.work("touch a")
    allowed = ToolRecord(ToolState(id="publish", name="Publish", kind=ToolKind.OTHER), "allowed")
    await team.pr(interrupted=(allowed,))
    assert "restart" in team.cards[0].remarks[0]


async def test_a_hook_cannot_add_a_file_that_the_card_did_not_show(team):
    await team.work("touch a")
    script(team.repo / ".git/hooks/pre-commit", "echo tidy > a; touch unseen; git add -A")
    refused = await team.pr()
    assert "`unseen` in the commit" in refused.text and remote_branches(team.repo) == ["main"]
