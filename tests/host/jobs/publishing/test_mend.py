"""Fixes for a pull request, with a bare remote on the same disk."""

import asyncio
from dataclasses import replace

import pytest

from backends.types import BackendEventResult
from gateway.host.jobs.publishing.remote import Remote
from tests.host.jobs.publishing.team import BRANCH, COMMIT, CONFLICT
from tests.host.scripted import DENY, outcome_of, sh, shell

pytestmark = pytest.mark.slow

WORKFLOW = "mkdir -p .github/workflows; echo $$ > .github/workflows/ci.yml"


async def test_a_covered_fix_and_a_merge_of_the_base_are_pushed_unasked(team):
    await team.ship("echo ours > README")
    theirs = team.reviewer(f"mkdir .circleci; touch .circleci/config.yml; {COMMIT} theirs")
    outcome = await team.fix("test -d .circleci; touch fix")
    assert not team.cards and team.remote(f"rev-parse {BRANCH}^") == theirs
    assert (outcome.published.commit, outcome.published.was_approved) == (team.tip(), False)
    assert [(record.verdict, record.by) for record in outcome.tools] == [("allowed", "covered")]

    base = team.reviewer(f"echo base > README; {WORKFLOW}; {COMMIT} base", branch="main")
    outcome = await team.fix("echo both > README", ticket=CONFLICT, check_command="true")
    assert not team.cards and team.remote(f"rev-parse {BRANCH}^2") == base, outcome.text
    assert team.files() == [".circleci/config.yml", "README", "fix"]


async def test_some_fixes_get_a_card(team):
    tip = (await team.ship("touch a")).commit
    for earlier, fix, reason in (
        ("", "ln -s src .GitHub", "CI's configuration"),
        ("", f"{WORKFLOW}; {COMMIT} in; rm -r .github; touch b; {COMMIT} out", "CI's"),
        ("", f"touch b; {COMMIT} 'Mend [Skip CI]'", "not to run"),
        ("", f"touch b; {COMMIT} 'Mend' -m 'Closes team/api#1'", "closes"),
        ("", "touch b; git add b; git commit -q --amend -m other", "forced push"),
        ("", f"{WORKFLOW}; {COMMIT} ci; git update-ref refs/heads/main HEAD; touch b", "lacks"),
        ("git update-ref refs/heads/main origin/main; touch unseen", "touch b", "earlier work"),
    ):
        sh(team.directory, f"git reset -q --hard {tip}; git clean -qfd; {earlier}")
        await team.fix(fix, decision=DENY)
        assert reason in team.cards[0].remarks[0] and team.tip() == tip
    assert (await team.fix("touch c")).published.was_approved


async def test_a_fix_that_is_not_sound_is_not_pushed(team):
    tip = (await team.ship("touch a")).commit
    failed = BackendEventResult("broken", None, is_error=True)
    outcomes = [
        await team.fix("true"),
        await team.fix(failed),
        await team.fix("touch b", "true", "true", check_command="false"),
    ]
    assert team.tip() == tip and not any(outcome.published for outcome in outcomes)


async def test_a_fix_that_nothing_covers_gets_a_card(team):
    await team.ship("touch a")
    outcome = await team.fix("touch b", is_covered=False)
    assert len(team.cards) == 1 and outcome.published.was_approved and team.files() == ["a", "b"]
    assert outcome.text.count("1 file changed") == 1


@pytest.mark.parametrize("is_pushed", [False, True])
async def test_a_kill_around_the_push_causes_no_second_fix(team, monkeypatch, is_pushed):
    await team.ship("touch a")
    is_there = asyncio.Event()
    push = Remote.push

    async def hang(*args, **options):
        if is_pushed:
            await push(*args, **options)
        is_there.set()
        await asyncio.Event().wait()

    monkeypatch.setattr(Remote, "push", hang)
    team.agent.steps = [shell("touch fix", answer="Mended.")]
    await team.runner.start(turn := team.fix_turn())
    following = asyncio.create_task(outcome_of(team.runner, turn))
    await is_there.wait()
    following.cancel()
    await team.restart()
    monkeypatch.setattr(Remote, "push", None if is_pushed else push)
    outcome = await team.run(replace(turn, run_id="again", interrupted=()))
    assert outcome.text.startswith("Mended.") and outcome.published.commit == team.tip()
    assert team.log() == ["Work", "Fix a failed check"] and not team.cards


async def test_a_fix_does_not_put_back_a_submodule_that_a_reviewer_moved_on(team):
    submodule = "git -c protocol.file.allow=always submodule -q"
    commit = "git -C ../sub commit -q --allow-empty -m sub; git -C ../sub rev-parse HEAD"
    sh(team.repo, f"git init -q ../sub; {commit}; {submodule} add $PWD/../sub sub")
    sh(team.repo, f"{COMMIT} sub; git push -q origin main")
    await team.ship(f"{submodule} update --init; touch a")
    newer = sh(team.repo, commit)
    team.reviewer(f"git update-index --cacheinfo 160000,{newer},sub; git commit -qm newer")
    assert (await team.fix("touch fix")).published and not team.cards
    assert newer in team.remote(f"ls-tree {BRANCH} sub")


async def test_a_fix_runs_the_check_once_and_pushes_nothing_that_it_wrote(team, tmp_path):
    check = f"echo $$ > report.xml; echo ran >> {tmp_path}/runs"
    await team.ship("touch a", check_command=check)
    (tmp_path / "runs").unlink()
    calls = len(team.agent.requests)
    outcome = await team.fix("touch fix", check_command=check)
    assert not team.cards and team.files() == ["a", "fix"], outcome.text
    assert ((tmp_path / "runs").read_text(), len(team.agent.requests)) == ("ran\n", calls + 1)


async def test_a_conflict_in_the_configuration_of_ci_gets_a_card(team):
    team.reviewer(f"seq 20 > .drone.yml; {COMMIT} ci", branch="main")
    await team.ship("git pull -q origin main; sed -i 1s/.*/ours/ .drone.yml")
    edit = "sed -i '1s/.*/base/; 20s/.*/base/' .drone.yml"
    team.reviewer(f"{edit}; {COMMIT} base", branch="main")
    keep_ours = "sed -i '/^<<</d; /^===/,/^>>>/d' .drone.yml"
    await team.fix(keep_ours, ticket=CONFLICT, decision=DENY)
    assert "CI's configuration" in team.cards[0].remarks[0]
