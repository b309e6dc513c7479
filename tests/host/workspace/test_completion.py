"""Submodules and Git LFS files, from a real Gitea that serves nothing without its token."""

import os

import pytest

from gateway.host.workspace.filling.submodules import resolve_url
from gateway.model.publishing import Publishing, Repository
from gateway.model.runner import Job
from tests.host.scripted import ALLOW, finish, sh, shell, spec
from tests.host.workspace.test_clones import COMMIT, agent
from tests.programs import forge_tool, program


@pytest.mark.parametrize(
    ("url", "outer", "resolved"),
    [
        ("../lib.git", "https://git.test/team/api.git/", "https://git.test/team/lib.git"),
        ("../../other/lib", "git@git.test:team/api.git", "git@git.test:other/lib"),
        ("./lib", "/srv/api", "/srv/api/lib"),
    ],
)
def test_a_submodules_address_may_be_relative(url, outer, resolved):
    assert resolve_url(url, outer) == resolved


@pytest.fixture
def with_git_lfs(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git-lfs").symlink_to(forge_tool("git-lfs"))
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")


@pytest.mark.slow
@pytest.mark.usefixtures("with_git_lfs")
@pytest.mark.parametrize("kind", ["worktree", "clone"])
async def test_submodules_and_large_files_are_filled_from_the_bases_addresses(
    host, gitea, work, tmp_path, kind
):
    program("bwrap")
    api, library = gitea.new_project(), gitea.new_project()
    name = library.path.partition("/")[2]
    large = f"git lfs install --local; git lfs track '*.bin'; echo large > a.bin; {COMMIT} large"
    sh(tmp_path, f"git clone -q {gitea.writers_url(library)} lib; cd lib; {large}; git push -q")
    sh(work, f"git clone -q {gitea.writers_url(api)} .; git submodule -q add ../{name}.git lib")
    sh(work, f"{large}; git push -q; git switch -qc theirs")
    # A branch may name other addresses, and a submodule that the base does not have.
    sh(
        work,
        f"""git config -f .lfsconfig lfs.url {gitea.server.url}/decoy
        git config -f .gitmodules submodule.lib.url {gitea.server.url}/decoy.git
        git submodule -q add ../{name}.git extra; {COMMIT} decoys
        git -c lfs.url={gitea.writers_url(api)}/info/lfs push -q origin theirs
        git remote set-url origin {gitea.remote_url(api)}; rm -r .git/lfs
        git config --remove-section submodule.lib; git config --remove-section submodule.extra""",
    )

    token = gitea.environ["GITEA_TOKEN"]
    steps = ["ok", shell("echo newer > a.bin"), "Change a"]
    runner = await host(
        agent(*steps), sandbox="bubblewrap", gitea_url=gitea.server.url, gitea_token=token
    )
    repository = Repository(name="api", url=gitea.remote_url(api) if kind == "clone" else "")
    fields = {"repository": repository, "worktree": True, "publishing": Publishing(branch="theirs")}
    fields["within_boundary"] = kind == "clone"
    outcome = await finish(runner, spec(**fields))
    assert outcome.text == "ok" and len(outcome.notices) == 1, (outcome.text, outcome.notices)
    assert sh(outcome.directory, "cat a.bin lib/a.bin lib/README.md") == "large\nlarge\nAn API"
    assert "`extra`" in outcome.notices[0]
    assert not sh(outcome.directory, f"grep -rl {token} . || true")

    assert (await finish(runner, spec(**fields))).changed == ("a.bin",)
    published = await finish(runner, spec(job=Job.PUBLISH, **fields), ALLOW)
    assert published.commit, published.text
    sh(tmp_path, f"git clone -q {gitea.writers_url(api)} reader")
    pointer = f"git cat-file blob {published.commit}:a.bin"
    assert sh(tmp_path / "reader", f"{pointer} | git lfs smudge") == "newer"


@pytest.mark.slow
@pytest.mark.parametrize("within_boundary", [False, True])
async def test_submodules_of_submodules_are_filled(host, repo, tmp_path, within_boundary):
    program("bwrap")
    add = "git -c protocol.file.allow=always submodule -q add"
    sh(tmp_path, "git clone -q work inner; git clone -q work middle")
    sh(tmp_path / "middle", f"git remote remove origin; {add} ../inner deep/in; {COMMIT} inner")
    sh(repo, f"{add} ../middle lib; {COMMIT} middle; git push -q origin main")
    runner = await host(agent(shell("touch a"), "Add a"), sandbox="bubblewrap")
    (tmp_path / "home/.gitconfig").write_text("[protocol]\nallow = always\n")
    own = {"worktree": True, "within_boundary": within_boundary}
    outcome = await finish(runner, spec(**own))
    assert (outcome.changed, outcome.notices) == (("a",), ()), outcome.text
    assert sh(outcome.directory, "cat lib/deep/in/README") == "readme"
    published = await finish(runner, spec(job=Job.PUBLISH, **own), ALLOW)
    assert sh(tmp_path, f"git -C remote.git diff --name-only main {published.commit}") == "a"


@pytest.mark.slow
async def test_a_submodule_that_an_agents_merge_moved_on_is_not_moved_back(host, repo, tmp_path):
    add = "git -c protocol.file.allow=always submodule -q add ../library lib"
    sh(repo, f"git clone -q . ../library; {add}; {COMMIT} library; git push -q origin main")
    runner = await host(agent("ok", shell("git merge -q origin/main; touch a"), "Add a"))
    (tmp_path / "home/.gitconfig").write_text("[protocol]\nallow = always\n")
    assert not (await finish(runner, spec(worktree=True))).notices
    sh(repo / "lib", f"touch new; {COMMIT} new; cd ..; {COMMIT} newer; git push -q origin main")
    await finish(runner, spec(worktree=True))
    outcome = await finish(runner, spec(worktree=True, job=Job.PUBLISH), ALLOW)
    assert sh(repo, f"git diff --name-only main {outcome.commit}") == "a"


@pytest.mark.slow
@pytest.mark.usefixtures("with_git_lfs")
async def test_the_thread_is_told_of_large_files_that_the_server_lacks(host, repo):
    track = "git lfs install --local --skip-repo; echo '*.bin filter=lfs' > .gitattributes"
    sh(repo, f"{track}; echo large > a.bin; {COMMIT} large; git push -q --no-verify origin main")
    repository = Repository(name="api", url=str(repo.parent / "remote.git"))
    outcome = await finish(await host(agent("ok")), spec(repository=repository))
    assert outcome.text == "ok" and "only pointers" in outcome.notices[0]


@pytest.mark.slow
@pytest.mark.usefixtures("with_git_lfs")
async def test_large_files_come_from_a_remote_on_the_same_disk_and_go_there(host, repo, tmp_path):
    url = f"file://{tmp_path}/remote.git"
    track = f"git remote set-url origin {url}; git lfs install --local; git lfs track '*.bin'"
    sh(repo, f"{track}; echo large > a.bin; {COMMIT} large; git push -q origin main")
    runner = await host(agent(shell("cat a.bin a.bin > b.bin")))
    repository = Repository(name="api", url=url)
    assert not (await finish(runner, spec(repository=repository))).notices
    pushed = (await finish(runner, spec(repository=repository, job=Job.PUBLISH), ALLOW)).published
    assert sh(repo, f"git fetch -q; git switch -q {pushed.branch}; cat b.bin") == "large\nlarge"
