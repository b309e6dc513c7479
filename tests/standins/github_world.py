"""What the stand-in for GitHub holds. Branches, conflicts and merges are those of real git."""

import itertools
import os
import subprocess
from dataclasses import dataclass, field

HOST = "github.test"  # a name that is reserved, and resolves nowhere
SERVER = f"https://{HOST}"
ACTIONS = "github-actions"


@dataclass
class Token:
    login: str | None  # None for an app's installation
    lacks: set = field(default_factory=set)  # of checks, actions, statuses and pull_requests
    needs_sso: bool = False


@dataclass
class Writing:
    """A comment, a comment on a line, or a review."""

    id: int
    login: str | None  # None for a deleted account
    text: str
    at: int
    state: str = ""  # a review's
    review_id: int | None = None
    path: str = ""
    line: int = 0
    is_outdated: bool = False


@dataclass
class Pull:
    number: int
    login: str
    title: str
    body: str | None
    branch: str
    base: str
    source: "Repository"
    is_draft: bool
    updated_at: int
    head: str = ""
    state: str = "open"
    merge_commit: str | None = None
    examined: tuple = ()  # the two commits for which `is_mergeable` holds
    is_mergeable: bool | None = None
    comments: list = field(default_factory=list)
    reviews: list = field(default_factory=list)
    line_comments: list = field(default_factory=list)


@dataclass
class Status:
    id: int
    name: str
    state: str
    summary: str


@dataclass
class Suite:
    """A run of a workflow in Actions, or what another app reports for a commit."""

    id: int
    commit: str
    app: str = ACTIONS
    workflow: str = "CI"
    event: str = "push"
    conclusion: str | None = None
    runs: list = field(default_factory=list)  # of two with one name, the later is a re-run

    @property
    def latest_runs(self):
        return list({run.name: run for run in self.runs}.values())


@dataclass
class CheckRun:
    id: int
    name: str
    conclusion: str | None
    log: bytes | None = None
    title: str | None = None
    text: str | None = None
    annotations: tuple = ()  # of (path, line, message)


class Repository:
    def __init__(self, world, path, roles):
        self.world = world
        self.id = world.new_id()
        self.path = path
        self.owner = path.partition("/")[0]
        self.folder = world.folder / f"{path}.git"
        self.roles = {self.owner: "admin", **roles}  # it is private: no one else sees it
        self.has_drafts = True
        self.pulls = {}  # by number
        self.statuses = {}  # by commit, and then by name
        self.suites = []
        self.branches = {}
        self.pushed_at = world.now()
        self.folder.mkdir(parents=True)
        self.git("init", "--quiet", "--bare", "--initial-branch=main")

    def git(self, *args, check=True, stdin=""):
        """What it printed. None if it failed, and `check` is false."""
        env = {"PATH": os.environ["PATH"], "HOME": str(self.folder)}
        identity = ["-c", "user.name=GitHub", "-c", f"user.email=noreply@{HOST}"]
        done = subprocess.run(
            ["git", *identity, *args],
            cwd=self.folder,
            env=env,
            input=stdin,
            capture_output=True,
            text=True,
        )
        assert not (check and done.returncode), done.stderr
        return None if done.returncode else done.stdout.strip()

    def begin(self, readme):
        blob = self.git("hash-object", "-w", "--stdin", stdin=readme)
        tree = self.git("mktree", stdin=f"100644 blob {blob}\tREADME.md\n")
        self.git("update-ref", "refs/heads/main", self.git("commit-tree", "-m", "Begin", tree))

    def notice_pushes(self):
        listing = self.git("for-each-ref", "--format=%(refname:short) %(objectname)", "refs/heads")
        branches = dict(line.split() for line in listing.splitlines())
        if branches != self.branches:
            self.branches = branches
            self.pushed_at = self.world.now()
        for pull in self.pulls.values():
            if pull.state == "open":
                self._follow_branch(pull)

    def _follow_branch(self, pull):
        head = pull.source.branches.get(pull.branch)
        if head is None:
            self.close(pull)
        elif head != pull.head:
            self.git(
                "fetch", "--quiet", pull.source.folder, f"+{head}:refs/pull/{pull.number}/head"
            )
            pull.head = head
            pull.updated_at = self.world.now()

    def commit_at(self, ref):
        if commit := self.branches.get(ref.removeprefix("heads/")):
            return commit
        if ref in self.branches.values():
            return ref
        return self.git("rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}", check=False)

    def open_pull(self, login, source, branch, base, title, body=None, is_draft=False):
        source.notice_pushes()
        number = len(self.pulls) + 1
        pull = Pull(number, login, title, body, branch, base, source, is_draft, self.world.now())
        self.pulls[number] = pull
        self.notice_pushes()
        return pull

    def examine(self, pull):
        """Whether it can be merged. Like GitHub, we do not know when we are first asked."""
        if pull.state != "open":
            return None
        commits = (self.branches[pull.base], pull.head)
        if pull.examined == commits:
            return pull.is_mergeable
        pull.examined = commits
        pull.is_mergeable = bool(self.git("merge-tree", "--write-tree", *commits, check=False))
        return None

    def merge(self, pull, how):
        self.notice_pushes()
        tip = base = self.branches[pull.base]
        if how == "rebase":
            for commit in self.git("rev-list", "--reverse", f"{base}..{pull.head}").split():
                tree = self.git("merge-tree", "--write-tree", base, commit)
                message = self.git("log", "-1", "--format=%B", commit)
                tip = self.git("commit-tree", "-p", tip, tree, stdin=message)
        else:
            tree = self.git("merge-tree", "--write-tree", base, pull.head)
            parents = ["-p", base] if how == "squash" else ["-p", base, "-p", pull.head]
            tip = self.git("commit-tree", *parents, tree, stdin=pull.title)
        self.git("update-ref", f"refs/heads/{pull.base}", tip)
        pull.merge_commit = tip
        self.close(pull)

    def close(self, pull):
        pull.state = "closed"
        pull.updated_at = self.world.now()

    def comment(self, pull, login, text):
        pull.comments.append(Writing(self.world.new_id(), login, text, self.world.now()))
        pull.updated_at = self.world.now()

    def review(self, pull, login, state, text="", lines=()):
        now = self.world.now()
        review = Writing(self.world.new_id(), login, text, now, state)
        pull.reviews.append(review)
        for path, line, remark in lines:
            place = {"review_id": review.id, "path": path, "line": line}
            pull.line_comments.append(Writing(self.world.new_id(), login, remark, now, **place))
        if state != "PENDING":
            pull.updated_at = now
        return review

    def set_status(self, commit, name, state, summary=""):
        status = Status(self.world.new_id(), name, state, summary)
        self.statuses.setdefault(commit, {})[name] = status

    def add_suite(self, commit, **details):
        self.suites.append(Suite(self.world.new_id(), commit, **details))
        return self.suites[-1]

    def add_run(self, suite, name, conclusion, **details):
        suite.runs.append(CheckRun(self.world.new_id(), name, conclusion, **details))
        return suite.runs[-1]


class World:
    def __init__(self, folder, clock):
        self.folder = folder
        self.clock = clock
        self.tokens = {}  # each `Token` by its secret
        self.accounts = set()
        self.repositories = {}  # by path
        self._ids = itertools.count(1001)

    def now(self):
        """In whole seconds, as GitHub gives its times."""
        return self.clock.now() // 10**6

    def new_id(self):
        return next(self._ids)

    def add_repository(self, path, roles):
        self.repositories[path] = Repository(self, path, roles)
        self.accounts.update(self.repositories[path].roles)
        return self.repositories[path]
