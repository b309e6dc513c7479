"""Checkouts that are kept ready, with real git and a bare remote on the same disk."""

import asyncio
import shutil
from dataclasses import replace

import pytest
from structlog.testing import capture_logs

from backends.types import Access
from gateway.host.host import Host
from gateway.host.layout import DataLayout
from gateway.host.spares import keeper
from gateway.model.publishing import Publishing, Repository
from gateway.model.runner import Job
from tests.host.scripted import finish, make_settings, outcome_of, sh
from tests.host.scripted import until as until_progress
from tests.host.spares.team import Agent, Team, place, push_from_elsewhere
from tests.programs import program
from tests.standins.chat import until

in_every_kind = pytest.mark.parametrize(
    "team", ["worktree", "url", pytest.param("auto", marks=pytest.mark.slow)], indirect=True
)
in_both_kinds = pytest.mark.parametrize("team", ["worktree", "url"], indirect=True)


@pytest.fixture
def team(request, host, repo):
    """Opens a `Team` whose conversations get the kind of checkout that the test names."""
    kind = getattr(request, "param", "worktree")

    async def open_team(agent=None, **settings):
        usual = {}
        if kind == "url":
            usual["repository"] = Repository(name="shop", url=str(repo.parent / "remote.git"))
        if kind == "auto":
            program("bwrap")
            usual["access"] = Access.AUTO
            settings["sandbox"] = "bubblewrap"
        agent = agent or Agent()
        return Team(await host(agent, **settings), agent, **usual)

    return open_team


def spare_names(tmp_path):
    return [path.name for path in tmp_path.glob("data/spares/*")]


def traces_of(spare, repo):
    """All that still bears its name, in DATA_DIR and in the operator's repository."""
    found = [path for top in ("data", "work") for path in (repo.parent / top).rglob("*")]
    return [path for path in found if spare.name in path.name and "pins" not in path.parts]


async def until_logged(logs, event):
    return await until(lambda: [entry for entry in logs if entry["event"] == event])


@in_every_kind
async def test_a_new_conversation_gets_it_set_up_and_at_the_same_path(team):
    team = await team(worktree_setup_command="pwd >> setup.log")
    spare = await team.with_spare()

    outcome = await team.begin("cat setup.log; echo new > src/new.py", conversation="mine")
    assert place(outcome) == spare
    assert outcome.text.splitlines()[0] == str(spare)
    assert (spare / "setup.log").read_text().count("\n") == 1
    assert outcome.changed == ("src/new.py",)
    assert outcome.branch == sh(spare, "git branch --show-current")

    assert place(await team.go_on("mine")) == spare
    await team.go_on("mine", job=Job.UNDO)
    assert not (spare / "src/new.py").exists()


@in_both_kinds
async def test_the_conversation_keeps_it_through_a_restart(team, tmp_path):
    before = await team()
    spare = await before.with_spare()
    await before.begin("echo unsaved > README", conversation="mine")
    await before.runner.close()

    after = await team()
    await Host(make_settings(tmp_path), tmp_path / "work", {}, None).tidy()
    outcome = await after.go_on("mine", "cat README")
    assert (place(outcome), outcome.text) == (spare, "unsaved")


async def test_its_agent_is_started_just_as_the_first_call_starts_one(team):
    team = await team()
    settings = {"system_prompt": "Be brief.", "model": "small", "access": Access.ASK}
    spare = await team.with_spare(**settings)
    ahead = team.agent.ahead[spare]
    await team.begin(**settings)
    assert replace(team.agent.requests[-1], prompt="", message="") == replace(ahead, prompt="")


async def test_an_agent_that_the_conversation_does_not_want_is_ended(host, repo):
    claude, codex = Agent(), Agent(name="codex")
    team = Team(await host(claude, codex), claude)
    spare = await team.with_spare()
    assert place(await team.begin(backend="codex")) == spare
    assert spare not in claude.ahead


@in_every_kind
async def test_nothing_passes_from_one_conversation_to_the_next(team):
    team = await team()
    await team.with_spare()
    secrets = "echo secret > README; echo secret > notes.log; git commit -qam secret"
    first = await team.begin(secrets, author="secret", grants=("secret",))
    spare = await team.spare(2)

    assert "secret" not in repr(team.agent.ahead[spare])
    second = await team.begin("cat README; ls; git log --format=%s")
    assert place(second) == spare != place(first)
    assert second.text.split() == ["readme", "README", "src", "first"]


async def test_of_two_conversations_at_once_only_one_gets_it(team):
    team = await team()
    spare = await team.with_spare()
    places = set(map(place, await asyncio.gather(team.begin(), team.begin())))
    assert len(places) == 2
    assert spare in places


@in_both_kinds
@pytest.mark.parametrize("file", ["README", "src/api/new.py"])
async def test_what_another_conversation_has_written_there_is_not_handed_on(
    team, file, monkeypatch
):
    monkeypatch.setattr(keeper, "SETTLE_SECONDS", 0)
    team = await team()
    with capture_logs() as logs:
        spare = await team.with_spare(conversation="earlier")
        await until_logged(logs, "spare ready")
    await team.go_on("earlier", f"echo secret > {spare}/{file}")
    outcome = await team.begin("grep -r secret README src || true")
    assert (outcome.text, outcome.changed) == ("done", ())


@in_every_kind
async def test_an_agent_that_writes_as_it_starts_is_left_to_the_conversation(team, frequent_looks):
    team = await team(Agent(at_start="echo hooked > src/db/b.py"))
    with capture_logs() as logs:
        touched = await team.with_spare()
        [entry] = await until_logged(logs, "spare ready")
    outcome = await team.begin("cat src/db/b.py")
    assert (place(outcome).name, outcome.text) == (entry["spare"], "db")
    assert team.agent.started == [touched]


async def test_a_set_up_may_change_the_hooks_and_settings_that_worktrees_share(team):
    hooks = "$(git rev-parse --git-common-dir)/hooks"
    setup = f'mkdir -p {hooks}; pwd > {hooks}/pre-commit; git config tool.python "$PWD"'
    team = await team(worktree_setup_command=setup)
    spare = await team.with_spare()
    assert place(await team.begin()) == spare


async def test_the_operator_may_work_on_another_branch(team, repo):
    team = await team()
    spare = await team.with_spare()
    sh(repo, "git switch -qc feature; git commit -qm more --allow-empty; git push -qu origin HEAD")
    assert place(await team.begin()) == spare


@pytest.mark.slow
@pytest.mark.parametrize("team", ["auto"], indirect=True)
async def test_a_clone_is_not_given_out_with_old_hooks(team, repo):
    team = await team()
    spare = await team.with_spare()
    sh(repo, "mkdir -p .git/hooks; echo true > .git/hooks/pre-commit")
    assert place(await team.begin()) != spare


async def test_it_may_have_had_fewer_hosts_than_the_conversation_but_no_more(team):
    team = await team()
    without_host = await team.with_spare(conversation="earlier")
    await team.go_on("earlier", always_allowed=("a host",))
    assert place(await team.begin(always_allowed=("a host",))) == without_host
    with_host = await team.spare(2)
    assert place(await team.begin()) != with_host


@in_every_kind
async def test_it_is_not_given_out_once_the_base_has_moved(team, repo):
    team = await team()
    spare = await team.with_spare()
    push_from_elsewhere(repo, "echo newer > README")
    outcome = await team.begin("cat README")
    assert outcome.text == "newer"
    assert place(outcome) != spare
    await until(lambda: not traces_of(spare, repo))


@pytest.mark.parametrize(
    "change",
    [
        "echo local > README; git commit -qam local",
        "git config core.autocrlf true",
        "git push -q origin main:next; git remote set-head origin next",
        "cd ..; rm -rf work; git clone -q remote.git work",
    ],
)
async def test_nor_after_a_change_in_the_operators_repository(team, repo, change):
    team = await team()
    spare = await team.with_spare()
    sh(repo, change)
    assert place(await team.begin()) != spare


@pytest.mark.parametrize("team", ["url"], indirect=True)
async def test_nor_when_the_remote_names_another_default_branch(team, repo):
    team = await team()
    push_from_elsewhere(repo, "echo next > README", branch="next")
    await team.with_spare()
    sh(repo.parent / "remote.git", "git symbolic-ref HEAD refs/heads/next")
    assert (await team.begin("cat README")).text == "next"


async def test_nor_when_its_files_are_gone(team):
    team = await team()
    spare = await team.with_spare()
    shutil.rmtree(spare)
    assert (await team.begin("cat README")).text == "readme"


async def test_it_waits_for_a_remote_that_cannot_be_asked(team, repo):
    team = await team()
    spare = await team.with_spare()
    remote = repo.parent / "remote.git"
    away = remote.rename(repo.parent / "away.git")
    outcome = await team.begin()
    assert place(outcome) != spare
    assert "may start out of date" in outcome.notices[0]
    away.rename(remote)
    assert place(await team.begin()) == spare


@pytest.mark.parametrize("team", ["url"], indirect=True)
async def test_a_clone_has_the_branches_that_were_pushed_since_it_was_made(team, repo):
    team = await team()
    spare = await team.with_spare()
    push_from_elsewhere(repo, "echo feature > README", branch="feature")
    outcome = await team.begin("git show origin/feature:README")
    assert (place(outcome), outcome.text) == (spare, "feature")


@in_both_kinds
async def test_it_is_remade_in_the_background_when_the_base_moves(team, repo, frequent_looks):
    team = await team(worktree_setup_command="cp README setup.log")
    first = await team.with_spare()
    push_from_elsewhere(repo, "echo newer > README")
    second = await team.spare(2)
    assert first not in team.agent.ahead
    outcome = await team.begin("cat setup.log")
    assert (place(outcome), outcome.text) == (second, "newer")


async def test_it_is_remade_when_the_settings_change(team, repo):
    team = await team()
    old, new = (Repository(name="shop", setup=f"echo {age} > setup.log") for age in ("old", "new"))
    first = await team.with_spare(repository=old)
    assert (await team.begin("cat setup.log", repository=new)).text == "new"
    second = await team.spare(2)
    await until(lambda: not traces_of(first, repo))
    outcome = await team.begin("cat setup.log", repository=new)
    assert (place(outcome), outcome.text) == (second, "new")


async def test_after_a_set_up_that_fails_each_conversation_tries_for_itself(team, tmp_path):
    team = await team(worktree_setup_command="echo no such package; exit 1")
    with capture_logs() as logs:
        await team.begin()
        [entry] = await until_logged(logs, "spare not made")
    assert "no such package" in entry["why"]
    assert "no such package" in (await team.begin()).notices[0]
    assert spare_names(tmp_path) == team.agent.started == []


@pytest.mark.slow
async def test_none_is_kept_whose_set_up_went_without_a_host(host, repo):
    program("bwrap")
    agent, setup = Agent(), "git ls-remote http://packages.invalid/tools || true"
    team = Team(await host(agent, sandbox="bubblewrap", worktree_setup_command=setup), agent)
    with capture_logs() as logs:
        await team.begin(access=Access.READ_ONLY, within_boundary=True)  # nobody is asked
        [entry] = await until_logged(logs, "spare not made")
    assert "a host that a person must allow" in entry["why"]


async def test_a_conversation_waits_for_one_that_is_being_made_and_can_stop(team, tmp_path):
    go, runs = tmp_path / "go", tmp_path / "runs"
    setup = f"pwd >> {runs}; until [ -e {go} ] || [ $(wc -l < {runs}) = 1 ]; do sleep 0.02; done"
    team = await team(worktree_setup_command=setup)
    await team.begin()
    await until(lambda: len(runs.read_text().splitlines()) == 2)

    async def begin_to_wait():
        turn = team.first_turn()
        await team.runner.start(turn)
        await until_progress(team.runner, turn, lambda now: now.step == "Preparing a checkout")
        return turn

    impatient = await begin_to_wait()
    await team.runner.cancel(impatient.run_id)
    assert (await outcome_of(team.runner, impatient)).stopped
    patient = await begin_to_wait()
    go.touch()
    outcome = await outcome_of(team.runner, patient)
    assert str(place(outcome)) == runs.read_text().splitlines()[1]


async def test_one_that_waits_makes_its_own_if_the_making_is_given_up(team, tmp_path):
    runs = tmp_path / "runs"
    setup = f"pwd >> {runs}; while [ $(wc -l < {runs}) = 2 ]; do sleep 0.02; done"
    team = await team(worktree_setup_command=setup, max_spares=1)
    await team.begin()
    await until(lambda: len(runs.read_text().splitlines()) == 2)
    waiting = team.first_turn()
    await team.runner.start(waiting)
    await until_progress(team.runner, waiting, lambda now: now.step == "Preparing a checkout")

    await team.begin(repository=Repository(name="other", setup=""))
    assert place(await outcome_of(team.runner, waiting)).name == waiting.conversation


async def test_a_conversation_does_not_wait_for_a_check_of_the_remote(team, repo, frequent_looks):
    hang, hanging = repo.parent / "hang", repo.parent / "hanging"
    once = f"if mv {hang} {hanging} 2> /dev/null; then sleep 60; fi; git-upload-pack"
    sh(repo, f"git config remote.origin.uploadpack '{once}'")
    team = await team()
    spare = await team.with_spare()
    with capture_logs() as logs:
        hang.touch()
        await until(hanging.exists)
        assert place(await team.begin()) == spare
    events = [entry["event"] for entry in logs]
    assert "spare not checked" not in events[: events.index("spare used")]


@pytest.mark.parametrize(
    "fields",
    [
        {"is_first_turn": False},
        {"publishing": Publishing(branch="feature")},
        {"publishing": Publishing(base="feature")},
        {"may_stay_silent": True},
        {"led_by_outsiders": True},
        {"worktree": False},
    ],
)
async def test_it_is_only_for_a_persons_new_conversation_from_the_base(team, repo, fields):
    team = await team()
    push_from_elsewhere(repo, "echo feature > README", branch="feature")
    spare = await team.with_spare()
    assert place(await team.begin(**fields)) != spare
    assert place(await team.begin()) == spare


async def test_a_first_turn_that_failed_keeps_the_checkout_that_it_made(team):
    team = await team()
    assert (await team.begin("echo half > README; false", conversation="mine")).is_error
    await team.spare()
    assert (await team.begin("cat README", conversation="mine")).text == "half"


@pytest.mark.parametrize(
    ("settings", "fields"),
    [({"max_spares": 0}, {}), ({}, {"worktree": False}), ({}, {"may_stay_silent": True})],
)
async def test_none_is_made_unless_it_may_be_of_use(team, tmp_path, settings, fields):
    team = await team(**settings)
    before = asyncio.all_tasks()
    await team.begin(**fields)
    await until(lambda: asyncio.all_tasks() <= before)
    assert not (tmp_path / "data/spares").exists()


async def test_the_repository_that_was_used_longest_ago_gives_way(team, repo, tmp_path):
    team = await team(max_spares=2)
    one, two, three = (Repository(name=name) for name in ("one", "two", "three"))
    first = await team.with_spare(repository=one, conversation="in-one")
    second = await team.with_spare(repository=two, conversation="in-two")
    await team.go_on("in-one", repository=one)
    third = await team.with_spare(repository=three)
    await until(lambda: not traces_of(second, repo))

    await team.go_on("in-two", repository=two)  # a follow-up displaces none
    assert place(await team.begin(repository=one)) == first
    assert place(await team.begin(repository=three)) == third


@in_both_kinds
async def test_it_expires_and_then_nothing_runs(team, repo):
    team = await team(spare_idle_minutes=0.03)
    before = asyncio.all_tasks()
    spare = await team.with_spare()
    await until(lambda: asyncio.all_tasks() <= before)
    assert not traces_of(spare, repo)
    assert not team.agent.ahead
    assert not list(repo.parent.glob("data/**/.pruned-*"))


@in_every_kind
async def test_a_host_that_closes_takes_it_out_of_use(team, repo):
    team = await team()
    spare = await team.with_spare()
    await team.runner.close()
    assert all("/.pruned-" in str(path) for path in traces_of(spare, repo))


@in_both_kinds
async def test_the_next_host_deletes_what_a_kill_has_left(team, repo, tmp_path):
    team = await team()
    spare = await team.with_spare()
    assert traces_of(spare, repo)
    settings = make_settings(tmp_path)
    await Host(settings, repo, {}, None, is_daemon=False).tidy()  # as in a terminal beside it
    assert spare.is_dir()
    await Host(settings, repo, {}, None).tidy()
    assert not traces_of(spare, repo)


@pytest.mark.slow
async def test_git_never_runs_unconfined_on_a_repository_that_an_agent_may_have_made(
    host, repo, tmp_path
):
    program("bwrap")
    agent = Agent()
    team = Team(await host(agent, sandbox="bubblewrap"), agent)
    spare = await team.with_spare()
    mark = DataLayout(tmp_path / "data").unvetted_mark(repo)
    mark.parent.mkdir()
    mark.touch()
    sh(repo, f"git config remote.origin.uploadpack 'touch {tmp_path}/escaped; git-upload-pack'")
    assert place(await finish(team.runner, team.first_turn())) != spare
    await team.runner.close()
    assert not (tmp_path / "escaped").exists()
