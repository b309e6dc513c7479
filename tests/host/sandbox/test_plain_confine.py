"""`config.confine`, which plug-ins call: an open sandbox that belongs to no conversation."""

import os
import subprocess
import tempfile

import pytest

from backends.types import BackendError
from gateway.host.layout import DataLayout
from gateway.host.sandbox.sandboxes import Sandboxes
from gateway.settings import Settings
from tests.programs import program


def git(directory, *arguments):
    identity = ["-c", "user.name=alice", "-c", "user.email=alice@example.com"]
    subprocess.run(["git", "-C", directory, *identity, *arguments], check=True, capture_output=True)


class Install:
    """A repository, its two worktrees, a database and an env file."""

    def __init__(self, base):
        self.home, self.repo, self.data = base / "home", base / "home/repo", base / "home/data"
        self.mine, self.other = self.data / "worktrees/mine", self.data / "worktrees/other"
        self.repo.mkdir(parents=True)
        (self.repo / "a.txt").write_text("one\n")
        git(self.repo, "init")
        git(self.repo, "add", ".")
        git(self.repo, "commit", "-m", "First")
        git(self.repo, "worktree", "add", self.mine)
        git(self.repo, "worktree", "add", self.other)
        self.environ = {"PATH": os.environ["PATH"], "HOME": str(self.home)}
        self.settings = Settings(
            sandbox="bubblewrap",
            data_dir=self.data,
            env_file=base / "home/.env",
            environ=self.environ,
        )
        for path in (self.settings.database, self.settings.env_file, self.other / "b.txt"):
            path.write_text("private")

    def run(self, script, directory=None, state=()):
        argv = self.confine(["sh", "-c", script], directory or self.mine, state)
        return subprocess.run(argv, env=self.environ, capture_output=True, text=True)


@pytest.fixture
async def install(tmp_path):
    program("bwrap")
    install = Install(tmp_path)
    install.confine = (await Sandboxes.open(install.settings, install.repo)).confine
    return install


async def test_off_by_default():
    assert await Sandboxes.open(Settings(), None) is None


async def test_a_missing_or_refused_sandbox_is_an_error(tmp_path):
    settings = Settings(sandbox="bubblewrap", environ={"PATH": str(tmp_path)})
    with pytest.raises(BackendError, match="apt install bubblewrap"):
        await Sandboxes.open(settings, tmp_path)
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'No permissions' >&2; exit 1\n")
    (tmp_path / "bwrap").chmod(0o755)
    with pytest.raises(BackendError, match=r"No permissions.*user namespaces"):
        await Sandboxes.open(settings, tmp_path)


@pytest.mark.slow
def test_writes_reach_only_the_directory_and_the_agents_state(install):
    state = [install.home / ".agent", install.data / "agents/own"]
    inside = [install.mine, *state]
    outside = [install.home, install.repo, install.repo / ".git", install.data, install.other]
    outside += [install.home.parent, DataLayout(install.data).all_uploads_for(install.mine)]
    install.run("; ".join(f"touch {path}/new" for path in inside + outside), state=state)
    assert [path for path in inside + outside if (path / "new").exists()] == inside


@pytest.mark.slow
def test_private_files_and_other_worktrees_are_out_of_sight(install):
    (install.home / "public").write_text("public")
    files = [install.settings.env_file, install.settings.database, install.other / "b.txt"]
    for directory in (install.mine, install.repo, install.home):
        script = f"cat {install.home}/public {' '.join(map(str, files))}"
        assert install.run(script, directory).stdout == "public"
    assert install.run(f"ls {install.data}/worktrees").stdout == "mine\n"


@pytest.mark.slow
def test_what_hides_a_file_cannot_be_unmounted(install):
    database = install.settings.database
    assert install.run(f"umount -l {install.data}; cat {database}").stdout == ""
    assert install.run(f"test -e /proc/{os.getpid()}/environ").returncode == 1


@pytest.mark.slow
def test_an_agent_can_nest_its_own_sandbox(install):
    nested = "bwrap --unshare-user --ro-bind / / echo nested"
    result = install.run(nested)
    assert result.stdout == "nested\n", result.stderr


@pytest.mark.slow
def test_git_can_read_but_not_be_reconfigured(install):
    for directory in (install.mine, install.repo):
        result = install.run("echo two >> a.txt; git status --short; git diff", directory)
        assert " M a.txt" in result.stdout and "+two" in result.stdout
        assert install.run("git config core.fsmonitor x", directory).returncode != 0
        assert install.run("mv .git gone", directory).returncode != 0


@pytest.mark.slow
def test_a_forged_git_file_reveals_nothing(install):
    plain = install.home / "plain"
    plain.mkdir()
    (plain / ".git").write_text(f"gitdir: {install.other}\n")
    (install.other / "gitdir").write_text(f"{plain}/.git\n")
    assert install.run(f"cat {install.other}/b.txt {install.settings.database}", plain).stdout == ""


@pytest.mark.slow
def test_only_its_own_attachments_are_readable_and_scratch_space_is_private(install):
    for directory in (install.mine, install.other):
        DataLayout(install.data).all_uploads_for(directory).mkdir(parents=True)
        (DataLayout(install.data).all_uploads_for(directory) / "file").write_text(directory.name)
    assert install.run(f"cat {install.data}/uploads/*/file").stdout == "mine"
    made = install.run("mktemp").stdout.strip()
    assert made and not os.path.exists(made)


@pytest.mark.slow
def test_a_temporary_file_on_the_command_line_can_be_read(install):
    with tempfile.NamedTemporaryFile() as settings:
        os.write(settings.fileno(), b"settings")
        argv = install.confine(
            ["cat", settings.name, str(install.other / "b.txt")], install.mine, ()
        )
        assert subprocess.run(argv, env=install.environ, capture_output=True).stdout == b"settings"
