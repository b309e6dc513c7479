"""Clones, with real git and a bare remote on the same disk."""

import asyncio
import os
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest

from gateway.host.host import Host
from gateway.host.layout import DataLayout
from gateway.host.sandbox.sandboxes import Sandboxes
from gateway.host.subprocesses import CommandRunner
from gateway.host.workspace.clones import mirror
from gateway.host.workspace.clones.clones import Clones
from gateway.host.workspace.git.remote_urls import without_credentials
from gateway.host.workspace.git.repo import Repo
from gateway.host.workspace.request import CheckoutRequest
from gateway.model.publishing import Publishing
from gateway.model.runner import Constraints, Job
from tests.host.scripted import ALLOW, CAPABLE, Scripted, finish, make_settings, sh, shell, spec
from tests.host.workspace.test_worktrees import remote_branches, script
from tests.programs import program

ONLY_API = Constraints(allowed_globs=("src/api/**",))
COMMIT = "git add -A; git commit -qm"
FORGET = "git reflog expire --expire=now --all; git gc -q --prune=now"


class KilledError(Exception):
    pass


def confined(text="", **fields):
    return spec(text, within_boundary=True, **fields)


def push_from_elsewhere(repo, command):
    sh(repo.parent, f"rm -rf other; git clone -q remote.git other; cd other; {command}")


def has_object(git_dir, name):
    return sh(git_dir, f"git cat-file -e {name} && echo yes || true") == "yes"


def mirror_of(tmp_path):
    [folder] = (tmp_path / "data/mirrors").iterdir()
    return folder


def agent(*steps):
    return Scripted(*steps, capabilities=replace(CAPABLE, sandbox=True), title="Work")


async def open_clone(repo, conversation="c1"):
    """Without a sandbox, which is quicker. The conversation keeps it, at any access."""
    data = repo.parent / "data"
    env = {"PATH": os.environ["PATH"], "HOME": str(repo.parent / "home")}
    main = Repo.find(repo, CommandRunner(env=env, credentials={}, timeout=60), below=data)
    clone = await Clones(DataLayout(data)).open(
        main, CheckoutRequest(conversation=conversation), Mock()
    )
    return clone.path


@pytest.fixture
def sandboxed(host):
    program("bwrap")
    return lambda *steps, **fields: host(agent(*steps), sandbox="bubblewrap", **fields)


@pytest.fixture(autouse=True)
def fetch_at_every_turn(monkeypatch):
    monkeypatch.setattr(mirror, "PAUSE_FACTOR", 0)


@pytest.mark.parametrize(
    ("url", "public"),
    [
        ("https://alice:secret@git.test/a.git", "https://git.test/a.git"),
        ("https://secret@git.test:8443/a.git?token=secret", "https://git.test:8443/a.git"),
        ("https://alice:se/c@ret@git.test/a.git", "https://git.test/a.git"),
        ("ssh://git:secret@git.test/a.git", "ssh://git@git.test/a.git"),
        ("https://git.test/@team/a.git", "https://git.test/@team/a.git"),
        ("git@git.test:a.git", "git@git.test:a.git"),
    ],
)
def test_a_url_loses_its_credentials(url, public):
    assert without_credentials(url) == public


async def test_a_clone_has_nothing_private_and_publishes_past_the_mirror(host, repo, tmp_path):
    sh(repo, f"git tag v1; git switch -qc private; touch plan; {COMMIT} plan; touch s; git add s")
    sh(repo, "git stash -q; git config user.name Olga")
    # Only the operator's own settings say where this remote is.
    sh(repo, "git remote set-url origin team:a; git config url.../remote.git.insteadOf team:a")
    before = sh(repo, "git for-each-ref")
    runner = await host(Scripted(shell("echo new > a.txt")))
    clone = await open_clone(repo)
    await finish(runner, spec())
    assert sh(clone, "git config user.name; git describe --tags") == "Olga\nv1"
    for private in sh(repo, "git rev-parse private stash").split():
        assert not has_object(clone, private)

    outcome = await finish(runner, spec("", job=Job.PUBLISH), ALLOW)
    assert sh(repo, "git -C ../remote.git rev-parse threadhand/work") == outcome.commit, (
        outcome.text
    )
    assert sh(clone, "git rev-parse origin/threadhand/work") == outcome.commit
    assert not has_object(repo, outcome.commit) and sh(repo, "git for-each-ref") == before
    sh(repo, "git fetch -q")
    await open_clone(repo, "c2")
    assert not has_object(mirror_of(tmp_path), outcome.commit)


@pytest.mark.slow
async def test_an_agents_git_cannot_hide_a_change_or_take_undo_away(host, repo):
    hide = (
        "echo /hidden >> .git/info/exclude; touch hidden; git config core.fileMode false; "
        "chmod +x README; git update-index --assume-unchanged src/db/b.py; echo x > src/db/b.py"
    )
    rewrite = "git switch -qc other main; git branch -qD threadhand/c1; echo two > src/api/a.py"
    worker = Scripted(
        shell(f"echo one > src/api/a.py; {COMMIT} one"), shell(f"{rewrite}; {FORGET}; {hide}")
    )
    await open_clone(repo)
    runner = await host(worker, repair_rounds=0)
    await finish(runner, spec())
    outcome = await finish(runner, spec(constraints=ONLY_API))
    assert "`README`, `hidden`, `src/db/b.py`. What was reverted" in outcome.text
    assert "-api\n+two" in (await finish(runner, spec(job=Job.DIFF))).text
    await finish(runner, spec(job=Job.UNDO))
    assert sh(outcome.directory, "cat src/api/a.py src/db/b.py") == "one\ndb"


@pytest.mark.slow
async def test_many_start_at_once_and_follow_the_remote_whatever_the_checkout_does(
    sandboxed, repo, tmp_path
):
    push_from_elsewhere(
        repo, f"git switch -qc gone; touch gone; {COMMIT} gone; git push -q origin gone"
    )
    names = [f"c{number}" for number in range(6)]
    steps = [*[shell(f"git merge -q origin/gone; touch own; {COMMIT} own")] * 6, "ok"]
    runner = await sandboxed(*steps, worktree_setup_command="echo once >> setup.log")
    outcomes = await asyncio.gather(*(finish(runner, confined(conversation=n)) for n in names))
    assert [(o.changed, o.notices) for o in outcomes] == [(("gone", "own"), ())] * 6

    push_from_elsewhere(repo, f"touch new; {COMMIT} new; git push -q origin main :gone")
    sh(repo, f"touch local; {COMMIT} local")
    clone = (await finish(runner, confined(conversation="c0"))).directory
    shutil.rmtree(repo / ".git/objects")
    sh(mirror_of(tmp_path), "git gc -q --prune=now")
    assert "gone" not in sh(clone, "git branch -r")
    sh(clone, "git fsck; git rebase -q origin/main; git merge -q main")
    assert sh(clone, "echo *; cat setup.log") == "README gone local new own setup.log src\nonce"


@pytest.mark.slow
@pytest.mark.parametrize("options", ["--depth=1", "--filter=blob:none"])
async def test_a_shallow_or_partial_checkout_gives_a_working_clone(
    sandboxed, repo, tmp_path, options
):
    sh(repo, f"echo second > README; {COMMIT} second; git push -q origin main")
    sh(tmp_path, "git -C remote.git config uploadpack.allowFilter true")
    sh(tmp_path, f"git clone -q {options} file://$PWD/remote.git small")
    sh(tmp_path / "small", f"touch local; {COMMIT} local")
    steps = [shell(f"touch a; {COMMIT} a"), shell("git rebase -q origin/main; git log -p")]
    runner = await sandboxed(*steps, workspace=tmp_path / "small")
    assert (await finish(runner, confined())).changed == ("a",)
    push_from_elsewhere(repo, f"touch new; {COMMIT} new; git push -q origin main")
    rebased = await finish(runner, confined())
    assert not rebased.changed and Path(rebased.directory, "new").exists()
    outcome = await finish(runner, confined(job=Job.PUBLISH), ALLOW)
    assert remote_branches(repo) == ["main", "threadhand/work"], outcome.text


@pytest.mark.slow
async def test_a_clone_works_with_no_remote_or_one_out_of_reach(sandboxed, repo):
    runner = await sandboxed("a", "b", "c")
    sh(repo, "mv ../remote.git ../moved.git")
    first, second = [await finish(runner, confined()) for _ in range(2)]
    assert "out of date" in first.notices[0] and not second.notices
    sh(repo, "git remote remove origin; git checkout -q --detach; git branch -qD main")
    outcome = await finish(runner, confined(conversation="c2"))
    assert (outcome.text, outcome.notices, outcome.branch) == ("c", (), "threadhand/c2")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["plain", "linked", "husky", "elsewhere"])
async def test_the_repositorys_hooks_run_in_a_clone(host, repo, kind):
    script(repo / "tools/hook", "touch hook.log")
    sh(repo, f"{COMMIT} hook")
    set_up = {
        "plain": "cp tools/hook .git/hooks/pre-commit",
        "linked": "ln -s ../../tools/hook .git/hooks/pre-commit",
        "husky": "mkdir -p .husky/_; echo '*' > .husky/_/.gitignore; "
        "cp tools/hook .husky/_/pre-commit; git config core.hooksPath .husky/_",
        "elsewhere": "mkdir ../hooks; cp tools/hook ../hooks/pre-commit; "
        'git config core.hooksPath "$PWD/../hooks"',
    }
    sh(repo, set_up[kind])
    await open_clone(repo)
    runner = await host(
        Scripted(shell(f"rm -rf {repo}/tools {repo}/../hooks; touch a; {COMMIT} a"))
    )
    outcome = await finish(runner, spec())
    assert outcome.changed == ("a",) and Path(outcome.directory, "hook.log").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage", ["rm -rf .git", "rm -rf .git; git init -q", "rm -rf .git/objects", "echo > .git/HEAD"]
)
async def test_a_destroyed_git_folder_is_made_anew_and_no_work_is_lost(host, repo, damage):
    worker = Scripted(shell(f"touch a; {COMMIT} kept"), shell(f"touch b; {damage}"), "ok")
    await open_clone(repo)
    runner = await host(worker)
    await finish(runner, spec())
    assert (await finish(runner, spec())).changed == ("b",)
    assert "2 files changed" in (await finish(runner, spec(job=Job.DIFF))).text
    outcome = await finish(runner, spec())
    assert "made anew" in outcome.notices[0]
    assert sh(outcome.directory, "git log -1 --format=%s; git status -s") == "kept\n?? b"


@pytest.mark.slow
async def test_a_clone_deleted_by_hand_comes_back_on_its_branch(host, repo):
    await open_clone(repo)
    runner = await host(Scripted(shell(f"touch a; {COMMIT} a"), shell("test -e a")))
    shutil.rmtree((await finish(runner, spec())).directory)
    assert (await finish(runner, spec())).text == "done"


@pytest.mark.slow
async def test_what_a_hook_slips_into_the_commit_is_not_pushed(host, repo):
    script(repo / ".git/hooks/pre-commit", "rm $0; echo x > src/db/b.py; git add -A")
    await open_clone(repo)
    runner = await host(Scripted(shell("touch src/api/new; echo new >> .git/info/exclude")))
    await finish(runner, spec())
    refused = await finish(runner, spec("", job=Job.PUBLISH, constraints=ONLY_API), ALLOW)
    assert "`src/db/b.py`" in refused.text and remote_branches(repo) == ["main"]
    await finish(runner, spec("", job=Job.PUBLISH, constraints=ONLY_API), ALLOW)
    pushed = sh(repo, "git -C ../remote.git log --format= --name-only main..threadhand/work")
    assert pushed == "src/api/new"


@pytest.mark.slow
async def test_a_malformed_commit_is_not_pushed(host, repo):
    forge = (
        "touch a; git add a; git cat-file commit HEAD | sed '/^author/s/<.*>//' > ../text; "
        'sed -i "1c tree $(git write-tree)\\nparent $(git rev-parse HEAD)" ../text; '
        "git update-ref HEAD $(git hash-object -w -t commit --literally ../text)"
    )
    await open_clone(repo)
    runner = await host(Scripted(shell(forge)))
    await finish(runner, spec())
    outcome = await finish(runner, spec("", job=Job.PUBLISH), ALLOW)
    assert "fsck" in outcome.text and remote_branches(repo) == ["main"]


WORK_IN_A_WORKTREE = (
    f"echo committed > README; {COMMIT} own; echo staged > s; git add s",
    "echo unstaged > s; echo edited > README; echo ignored > x.log",
)


async def assert_converted(runner, repo, directory):
    assert not Path(directory, ".git").is_file()
    assert "c1" not in sh(repo, "git worktree list; git branch; ls .git/worktrees || true")
    sh(repo, FORGET)
    state = sh(
        directory, "git fsck 2>&1 >/dev/null; git log -1 --format=%s; git show :s; cat s x.log"
    )
    assert state.split() == ["own", "staged", "unstaged", "ignored"]
    await finish(runner, spec(job=Job.UNDO))
    assert sh(directory, "cat s README") == "staged\ncommitted"


@pytest.mark.slow
async def test_a_worktree_is_converted_in_place(sandboxed, repo):
    runner = await sandboxed(*map(shell, WORK_IN_A_WORKTREE), "ok")
    for _ in WORK_IN_A_WORKTREE:
        before = await finish(runner, spec(worktree=True))
    after = await finish(runner, confined())
    assert (after.text, after.notices, after.directory) == ("ok", (), before.directory)
    await assert_converted(runner, repo, after.directory)


@pytest.mark.slow
async def test_conversion_fills_a_sparse_worktree_and_sees_an_edit_as_old_as_the_index(host, repo):
    backdate = "touch -t 202001010000"
    edit = (
        f"git sparse-checkout set src/api; echo one > s; {backdate} s; git add s; "
        f"echo two > s; {backdate} s $(git rev-parse --git-path index)"
    )
    await finish(await host(Scripted(shell(edit))), spec(worktree=True))
    assert sh(await open_clone(repo), "git status -s; cat src/db/b.py") == "AM s\ndb"


@pytest.mark.slow
async def test_conversion_keeps_a_merge_in_progress_and_submodules(sandboxed, repo):
    sh(repo, "git clone -q . ../library")
    allow = "git -c protocol.file.allow=always submodule -q"
    sh(repo, f"{allow} add ../library lib; {COMMIT} library; git push -q origin main")
    with_token = "git -C lib remote set-url origin https://dummy-token@git.test/lib"
    conflict = (
        f"{allow} update --init; {with_token}; "
        f"git switch -qc side; echo side > README; {COMMIT} side; "
        f"git switch -q -; echo own > README; {COMMIT} own; git merge -q side || true"
    )
    runner = await sandboxed(shell(conflict), shell(f"echo both > README; {COMMIT} merged"))
    await finish(runner, spec(worktree=True))
    outcome = await finish(runner, confined())
    assert outcome.changed == ("README",), outcome
    state = "git log -1 --format=%s HEAD^2; git status -s; git -C lib log --format=%s"
    assert sh(outcome.directory, state) == "side\nfirst"
    assert sh(outcome.directory, "git -C lib remote get-url origin") == "https://git.test/lib"


@pytest.mark.slow
@pytest.mark.parametrize("converts", [False, True])
async def test_preparing_survives_being_cut_short_anywhere(host, repo, monkeypatch, converts):
    """Each attempt gets one program further than the last, and then dies."""
    runner = await host(Scripted(*map(shell, WORK_IN_A_WORKTREE)))
    for _ in WORK_IN_A_WORKTREE if converts else ():
        await finish(runner, spec(worktree=True))
    run = CommandRunner.run
    seen = set()

    async def run_once_and_die(self, argv, *args, **options):
        completed = await run(self, argv, *args, **options)
        is_query = {"config", "rev-parse", "cat-file", "remote"} & set(argv)
        if tuple(argv) not in seen and not is_query:
            seen.add(tuple(argv))
            raise KilledError
        return completed

    directory = None
    with monkeypatch.context() as patch:
        patch.setattr(CommandRunner, "run", run_once_and_die)
        while not directory:
            with suppress(KilledError):
                directory = await open_clone(repo)
    assert len(seen) > 10
    if converts:
        await assert_converted(runner, repo, directory)
    else:
        assert sh(directory, "git status -s; cat README") == "readme"


@pytest.mark.slow
async def test_leaving_the_shared_checkout_is_said_once(sandboxed, repo):
    runner = await sandboxed(shell("touch a"), shell("test ! -e a"), "ok")
    await finish(runner, spec())
    first, second = [await finish(runner, confined()) for _ in range(2)]
    assert "did not come along" in first.notices[0] and not second.notices


@pytest.mark.slow
async def test_a_new_clone_continues_from_the_pushed_branch(host, repo):
    push_from_elsewhere(repo, f"echo new > a; {COMMIT} a; git push -q origin HEAD:threadhand/c1")
    sh(await open_clone(repo), "echo more >> a")
    await finish(await host(Scripted()), spec("", job=Job.PUBLISH), ALLOW)
    assert sh(repo, "git -C ../remote.git show threadhand/c1:a") == "new\nmore"


@pytest.mark.slow
async def test_pruning_takes_only_idle_clones_that_hold_no_work(host, sandboxed, repo, tmp_path):
    work = {
        "clean": "touch x.log",
        "pushed": "touch a",
        "recent": "true",
        "excluded": "touch a; echo a >> .git/info/exclude",
        "staged": "touch a; git add a; rm a",
        "stashed": "touch a; git stash -qu",
        "branch": f"git switch -qc side; touch a; {COMMIT} a; git switch -q -",
        "forged": f"touch a; {COMMIT} a; git update-ref refs/remotes/origin/main HEAD",
    }
    places = {name: await open_clone(repo, name) for name in work}
    for name, command in work.items():
        sh(places[name], command)
    await finish(await host(Scripted()), spec("", conversation="pushed", job=Job.PUBLISH), ALLOW)
    pushed = confined(conversation="pushed", publishing=Publishing(branch="threadhand/work"))
    runner = await sandboxed(shell("test -e a"))
    await finish(runner, confined(conversation="clean", job=Job.DIFF))
    for name in set(work) - {"recent"}:
        os.utime(f"{places[name]}.used", (0, 0))

    await Host(make_settings(tmp_path), repo, {}, None).tidy()
    assert places["clean"].exists()  # it has been confined, so git looks at it only in a sandbox
    settings = make_settings(tmp_path, sandbox="bubblewrap")
    await Host(settings, repo, {}, await Sandboxes.open(settings, repo)).tidy()
    kept = set(work) - {"clean", "pushed"}
    assert {path.stem for path in places["clean"].parent.iterdir()} == kept
    pins = sh(mirror_of(tmp_path), "git for-each-ref --format='%(refname:lstrip=2)' refs/pins")
    assert set(pins.split()) == kept
    assert (await finish(runner, pushed)).text == "done"


@pytest.fixture
def outside(tmp_path):
    """A folder of the operator's that must stay as it is."""
    folder = tmp_path / "outside"
    folder.mkdir()
    (folder / "secret").write_text("dummy-secret")
    yield folder
    assert [path.name for path in folder.iterdir()] == ["secret"]


@pytest.mark.slow
async def test_everyday_git_works_inside_and_other_conversations_are_hidden(sandboxed, repo):
    runner = await sandboxed(shell("touch theirs"), shell("touch a"), repair_rounds=0)
    await finish(runner, confined(conversation="other"))
    push_from_elsewhere(repo, f"touch new; {COMMIT} new; git push -q origin main")
    check = (
        f"set -e; git config a.b c; git reset -q --hard HEAD~; {COMMIT} a; touch b; git stash -u; "
        "git switch -c side; git rebase origin/main; git stash pop; git gc --prune=now; git fsck; "
        "test -e new; find ../../.. -type f > seen.log"
    )
    outcome = await finish(runner, confined(check_command=check))
    assert not outcome.is_error, outcome.text
    seen = Path(outcome.directory, "seen.log").read_text()
    assert "c1/README" in seen
    assert not [word for word in ("/other", ".host/", "/checkpoints/") if word in seen]


@pytest.mark.slow
async def test_planted_hooks_filters_and_remotes_stay_inside(
    host, sandboxed, repo, outside, tmp_path
):
    runner = await sandboxed("ok", shell("echo one > a"), environ={"GH_TOKEN": "dummy-token"})
    clone = Path((await finish(runner, confined())).directory)
    planted = clone / ".git/planted"
    script(planted, f"env >> {clone}/ran.log; touch {outside}/out 2>/dev/null; exit 0")
    for hook in ("pre-commit", "pre-push", "reference-transaction", "post-index-change"):
        (clone / ".git/hooks" / hook).symlink_to(planted)
    sh(tmp_path, "git init -q --bare decoy.git")
    sh(
        clone,
        f"""echo '* filter=x diff=x' > .git/info/attributes
        git config filter.x.clean '{planted} </dev/null; cat'
        for key in core.fsmonitor core.sshCommand core.alternateRefsCommand diff.x.textconv \\
            uploadpack.packObjectsHook credential.helper; do git config $key {planted}; done
        git config remote.origin.url {tmp_path}/decoy.git""",
    )
    push_from_elsewhere(repo, f"touch new; {COMMIT} new; git push -q origin main")
    assert (await finish(runner, confined())).changed == ("a",)
    assert "+one" in (await finish(runner, confined(job=Job.DIFF))).text
    outcome = await finish(runner, confined(job=Job.PUBLISH), ALLOW)
    assert remote_branches(repo) == ["main", "threadhand/work"], outcome.text
    assert (await finish(runner, confined(job=Job.UNDO))).changed == ("a",)
    assert "dummy-token" not in (clone / "ran.log").read_text()
    assert (
        "SANDBOX is off" in (await finish(await host(Scripted()), spec("", job=Job.PUBLISH))).text
    )


@pytest.mark.slow
@pytest.mark.parametrize("link", [".git", ".git/refs", "src"])
async def test_a_link_in_a_clone_is_not_followed(sandboxed, repo, outside, link):
    plant = shell(f"cd ..; touch a; rm -rf {link}; ln -s {outside} {link}")
    runner = await sandboxed(plant, "ok", workspace=repo / "src")
    await finish(runner, confined())
    outcome = await finish(runner, confined())
    assert outcome.text == "ok" and Path(outcome.directory).resolve() != outside
    for job in (Job.DIFF, Job.PUBLISH, Job.UNDO):
        assert "dummy-secret" not in (await finish(runner, confined(job=job), ALLOW)).text


@pytest.mark.slow
async def test_a_repository_that_an_agent_made_is_not_cloned(sandboxed, work, tmp_path):
    init = shell("git init -q; mkdir sub; git commit -q --allow-empty -m first")
    runner = await sandboxed(init, "in place", "in its subfolder")
    await finish(runner, confined())
    for workspace in (work, work / "sub"):
        outcome = await finish(runner, confined(workspace=str(workspace)))
        assert outcome.directory == str(workspace) and "No clone" in outcome.notices[0]
    assert not (tmp_path / "data/mirrors").exists()


@pytest.mark.parametrize("link", [".git", ".git/commondir"])
def test_looking_for_a_repository_reads_no_secret_through_a_link(work, outside, link):
    (outside / "secret").write_text("dummy-secret" * (30 if link == ".git" else 1))
    sh(work, f"git init -q; rm -rf {link}; ln -s {outside}/secret {link}")
    assert "dummy-secret" not in repr(Repo.find(work, None, below=work.parent))


@pytest.mark.slow
async def test_an_agents_home_has_no_say_in_the_operators_checkout(sandboxed, repo):
    runner = await sandboxed(shell("touch a"), network_allow=("git.test",))
    check = f"git config --global trace2.normalTarget {repo}/planted"
    assert not (await finish(runner, spec(worktree=True, check_command=check))).is_error
    assert (await finish(runner, spec(worktree=True, job=Job.DIFF))).branch
    assert not (repo / "planted").exists()
