"""A forge, and what a team's people and its CI do on it. Each kind of forge has a subclass."""

import os
import subprocess
import tempfile
from abc import ABC, abstractmethod
from pathlib import Path

from gateway.forge.forges import Forges
from gateway.settings import Settings

# The logins that every rig has.
OWNER = "owner"
ACCOUNT = "threadhand"  # the one whose token the product has; it may push
WRITER = "reviewer"  # may push
READER = "visitor"  # may read and comment, but not push


class ForgeRig(ABC):
    environ: dict[str, str]  # the variables with which threadhand reaches it

    @abstractmethod
    def new_project(self):
        """A `Project` whose branch `main` has one commit, with a README.md of one line."""

    @abstractmethod
    def remote_url(self, project):
        """As an operator writes it, without a login."""

    @abstractmethod
    def writers_url(self, project):
        """One that git can push to with no other settings."""

    @abstractmethod
    def set_status(self, project, commit, name, state, summary=""):
        """`state` is pending, success, failure or error."""

    @abstractmethod
    def fail_job(self, project, branch, name, log):
        """The forge's own CI runs a job on the branch, and it fails. This may push a commit."""

    @abstractmethod
    def comment(self, link, login, text): ...

    @abstractmethod
    def review(self, link, login, verdict, text="", lines=()):
        """`verdict` is COMMENT, APPROVE, REQUEST_CHANGES, or PENDING for one not submitted.

        `lines` are (path, line, text).
        """

    @abstractmethod
    def merge(self, link, how="merge"):
        """`how` is merge, squash or rebase."""

    @abstractmethod
    def close(self, link): ...

    @abstractmethod
    def open_from_fork(self, project, branch):
        """READER forks it, and opens a pull request from its copy of the branch. Its number."""

    def push(self, project, branch, files, message="A change"):
        """WRITER commits these texts to the branch, which starts from `main` if it is new."""
        with tempfile.TemporaryDirectory() as folder:
            git(folder, "clone", "--quiet", self.writers_url(project), ".")
            exists = git(folder, "branch", "--remotes", "--list", f"origin/{branch}")
            git(folder, "checkout", "--quiet", "-B", branch, exists or "origin/main")
            for name, text in files.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_text(text)
            git(folder, "add", "--all")
            git(folder, "commit", "--quiet", "--message", message)
            git(folder, "push", "--quiet", "origin", branch)
            return git(folder, "rev-parse", "HEAD")


def forges_for(environ, home):
    """As a threadhand with these variables would have them."""
    environ = {"PATH": os.environ["PATH"], "HOME": str(home), **environ}
    gitea = {name.lower(): value for name, value in environ.items() if name.startswith("GITEA_")}
    return Forges(Settings(environ=environ, data_dir=home, **gitea))


def git(folder, *args):
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "GIT_TERMINAL_PROMPT": "0"}
    identity = ["-c", f"user.name={WRITER}", "-c", f"user.email={WRITER}@example.com"]
    done = subprocess.run(
        ["git", *identity, *args], cwd=folder, env=env, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
