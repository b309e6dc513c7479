"""A forge in memory, with what the hub asks of one. It outlives the hub."""

from dataclasses import replace

from tests.hub.harness.seams import (
    CheckResult,
    CheckState,
    Comment,
    ForgeKind,
    NotFound,
    Project,
    Published,
    PullRequest,
    PullRequestLink,
    PullState,
    RequestCount,
)

PROJECT = Project(ForgeKind.GITHUB, "https://forge.example", "team/api")
OUR_ACCOUNT, REVIEWER, STRANGER = "threadhand-bot", "reviewer", "stranger"


class MemoryPull:
    """One pull request, and what people do with it."""

    def __init__(self, forge, link, fields):
        defaults = {"title": "A change", "branch": "threadhand/change", "head": "0", "base": "main"}
        self.link = link
        self.shown = PullRequest(link=link, **{"state": PullState.OPEN, **defaults, **fields})
        self.comments = []
        self.error = None  # if set, asking for this one raises it
        self._forge = forge

    def change(self, **fields):
        self.shown = replace(self.shown, **fields)

    def push(self, commit, **fields):
        """Returns what a host would report if the push were ours."""
        self.change(head=commit)
        branch, base = self.shown.branch, self.shown.base
        return Published(branch=branch, base=base, commit=commit, pull_request=self.link, **fields)

    def check(self, name="tests", state=CheckState.FAILED, log="", ref=None, **fields):
        """On the head, unless `ref` names another commit or a branch."""
        ref = ref or self.shown.head
        log_id = f"{ref}/{name}" if log else ""
        self._forge.logs[log_id] = log
        result = CheckResult(name=name, state=state, log_id=log_id, **fields)
        self._forge.results.setdefault(ref, {})[name] = result

    def review(self, text, by=REVIEWER, **fields):
        number = str(len(self.comments) + 1)
        at = self._forge.clock.now()
        self.comments.append(Comment(id=number, author=by, text=text, at=at, **fields))


class MemoryForge:
    def __init__(self, clock):
        self.clock = clock
        self.pulls = {}  # by link
        self.results = {}  # by ref, and then by name
        self.logs = {}
        self.writers = {OUR_ACCOUNT, REVIEWER}
        self.unknown = set()  # those whose rights it does not tell
        self.error = None  # if set, every request raises it
        self.allowance = None
        self.asked = []  # (method, subject) of each request

    def add(self, number, project=PROJECT, **fields):
        """`fields` are those of `PullRequest`."""
        link = PullRequestLink(project, number)
        pull = self.pulls[link] = MemoryPull(self, link, fields)
        return pull

    def _ask(self, method, subject=None):
        self.asked.append((method, subject))
        if self.error:
            raise self.error

    @property
    def requests(self):
        return RequestCount(made=len(self.asked), counted=len(self.asked))

    async def account(self):
        self._ask("account")
        return OUR_ACCOUNT

    async def may_write(self, project, login):
        self._ask("may_write", login)
        return None if login in self.unknown else login in self.writers

    async def get(self, link):
        self._ask("get", link)
        if link not in self.pulls:
            raise NotFound(f"There is no {link.url}.")
        pull = self.pulls[link]
        if pull.error:
            raise pull.error
        return replace(pull.shown, revision=str(len(pull.comments)))

    async def checks(self, project, ref):
        self._ask("checks", ref)
        return list(self.results.get(ref, {}).values())

    async def log(self, project, check):
        self._ask("log", check.name)
        return self.logs.get(check.log_id, "")

    async def comments(self, link):
        self._ask("comments", link)
        return list(self.pulls[link].comments)


class MemoryForges:
    def __init__(self, forge):
        self._forge = forge

    async def link_at(self, url):
        number = url.removeprefix(f"{PROJECT.url}/pull/").partition("/")[0]
        return PullRequestLink(PROJECT, int(number)) if number.isdecimal() else None

    async def project_of(self, remote_url):
        return PROJECT if remote_url.removesuffix(".git") == PROJECT.url else None

    def of(self, project):
        return self._forge

    async def close(self): ...
