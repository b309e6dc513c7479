"""The endpoints of GitHub's REST API that threadhand uses."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from tests.standins import github_payloads as payloads
from tests.standins.github_world import ACTIONS, HOST

LOG_HOST = f"logs.{HOST}"
_REPOSITORY = "/repos/{owner}/{repo}"
_ROUTES = []


@dataclass
class Answer:
    status: int
    body: object = None  # JSON, or bytes
    headers: dict = field(default_factory=dict)


class Refusal(Exception):
    def __init__(self, status, message, headers=None, **details):
        body = {"message": message, "documentation_url": payloads.API, **details}
        self.answer = Answer(status, body, headers or {})


def invalid(**error):
    return Refusal(422, "Validation Failed", errors=[{"resource": "PullRequest", **error}])


def route(method, template, needs=None):
    """`template` is as in GitHub's description. `needs` is a fine-grained token's permission."""

    def register(function):
        pattern = re.compile(re.sub(r"\{\w+\}", "([^/]+)", template))
        _ROUTES.append((method, template, pattern, needs, function))
        return function

    return register


def _found(thing):
    if thing is None:
        raise Refusal(404, "Not Found")
    return thing


class Call:
    """One request. `template` is known once it is answered."""

    def __init__(self, world, token, method, path, query, body):
        self.world = world
        self.token = token
        self.method = method
        self.path = path
        self.query = query
        self.body = body
        self.template = None
        self.repository = None

    def answer(self):
        for method, template, pattern, needs, function in _ROUTES:
            if method == self.method and (match := pattern.fullmatch(self.path)):
                self.template = template
                arguments = [unquote(each) for each in match.groups()]
                if template.startswith(_REPOSITORY):
                    self._enter("/".join(arguments[:2]), needs)
                result = function(self, *arguments[2:])
                return result if isinstance(result, Answer) else Answer(200, result)
        raise Refusal(404, "Not Found")

    def _enter(self, path, needs):
        self.repository = _found(self.world.repositories.get(path.lower()))
        if self.token.login:
            _found(self.repository.roles.get(self.token.login))
        if self.token.needs_sso:
            header = {"X-GitHub-SSO": f"required; url=https://{HOST}/sso?authorization_request=1"}
            raise Refusal(403, "Resource protected by organization SAML enforcement.", header)
        if needs in self.token.lacks:
            level = "read" if self.method == "GET" else "write"
            header = {"X-Accepted-GitHub-Permissions": f"{needs}={level}"}
            raise Refusal(403, "Resource not accessible by personal access token", header)
        self.repository.notice_pushes()

    def _page(self, items):
        size = min(int(self.query.get("per_page", 30)), 100)
        start = (int(self.query.get("page", 1)) - 1) * size
        return items[start : start + size]

    def _counted(self, name, items):
        return {"total_count": len(items), name: self._page(items)}

    def _pull(self, number):
        return _found(self.repository.pulls.get(int(number)))

    def _check_run(self, number):
        runs = {run.id: (suite, run) for suite in self.repository.suites for run in suite.runs}
        return _found(runs.get(int(number)))

    def _is_visible(self, review):
        return review.state != "PENDING" or review.login == self.token.login

    @route("GET", "/user")
    def user(self):
        if self.token.login is None:
            raise Refusal(403, "Resource not accessible by integration")
        return payloads.profile(self.token.login)

    @route("GET", _REPOSITORY + "/collaborators/{username}/permission")
    def permission(self, login):
        if login not in self.world.accounts and not login.endswith("[bot]"):
            raise Refusal(404, f"{login} is not a user")
        return payloads.permission(login, self.repository.roles.get(login, "none"))

    @route("GET", _REPOSITORY + "/pulls", "pull_requests")
    def pulls(self):
        pulls = [
            pull
            for pull in reversed(self.repository.pulls.values())
            if self.query.get("state", "open") in (pull.state, "all")
            and self.query.get("head") in (None, f"{pull.source.owner}:{pull.branch}")
        ]
        return [payloads.listed_pull(self.repository, pull) for pull in self._page(pulls)]

    @route("POST", _REPOSITORY + "/pulls", "pull_requests")
    def open_pull(self):
        repository = self.repository
        branch, base = self.body["head"], self.body["base"]
        is_draft = self.body.get("draft", False)
        for name in ("head", "base"):
            if self.body[name] not in repository.branches:
                raise invalid(field=name, code="invalid")
        if is_draft and not repository.has_drafts:
            raise Refusal(422, "Draft pull requests are not supported in this repository.")
        for pull in repository.pulls.values():
            is_same = (pull.source, pull.branch, pull.base) == (repository, branch, base)
            if is_same and pull.state == "open":
                raise invalid(code="custom", message=f"A pull request already exists for {branch}.")
        if not repository.git("rev-list", "-1", f"{base}..{branch}", "--"):
            raise invalid(code="custom", message=f"No commits between {base} and {branch}")
        self._check_lengths()
        login = self.token.login or "app[bot]"
        text = (self.body["title"], self.body.get("body"))
        pull = repository.open_pull(login, repository, branch, base, *text, is_draft)
        return Answer(201, payloads.whole_pull(repository, pull))

    def _check_lengths(self):
        for name, limit in {"title": 256, "body": 65_536}.items():
            if len(self.body.get(name, "")) > limit:
                raise invalid(field=name, code="custom", message=f"{name} is too long")

    @route("GET", _REPOSITORY + "/pulls/{pull_number}", "pull_requests")
    def pull(self, number):
        return payloads.whole_pull(self.repository, self._pull(number))

    @route("PATCH", _REPOSITORY + "/pulls/{pull_number}", "pull_requests")
    def edit_pull(self, number):
        self._check_lengths()
        pull = self._pull(number)
        pull.title = self.body.get("title", pull.title)
        pull.updated_at = self.world.now()
        return payloads.whole_pull(self.repository, pull)

    @route("GET", _REPOSITORY + "/issues/{issue_number}/comments", "pull_requests")
    def comments(self, number):
        pull = self._pull(number)
        return [payloads.comment(self.repository, pull, each) for each in self._page(pull.comments)]

    @route("GET", _REPOSITORY + "/pulls/{pull_number}/reviews", "pull_requests")
    def reviews(self, number):
        pull = self._pull(number)
        shown = self._page([review for review in pull.reviews if self._is_visible(review)])
        return [payloads.review(self.repository, pull, review) for review in shown]

    @route("GET", _REPOSITORY + "/pulls/{pull_number}/comments", "pull_requests")
    def line_comments(self, number):
        pull = self._pull(number)
        visible = {review.id for review in pull.reviews if self._is_visible(review)}
        shown = self._page([each for each in pull.line_comments if each.review_id in visible])
        return [payloads.line_comment(self.repository, pull, each) for each in shown]

    @route("GET", _REPOSITORY + "/commits/{ref}/status", "statuses")
    def status(self, ref):
        commit = _found(self.repository.commit_at(ref))
        statuses = list(self.repository.statuses.get(commit, {}).values())
        return payloads.combined_status(self.repository, commit, statuses, self._page(statuses))

    @route("GET", _REPOSITORY + "/commits/{ref}/check-runs", "checks")
    def check_runs(self, ref):
        commit = _found(self.repository.commit_at(ref))
        runs = [
            payloads.check_run(self.repository, suite, run)
            for suite in reversed(self.repository.suites)
            if suite.commit == commit
            for run in suite.latest_runs
        ]
        return self._counted("check_runs", runs)

    @route("GET", _REPOSITORY + "/check-runs/{check_run_id}", "checks")
    def check_run(self, number):
        return payloads.check_run(self.repository, *self._check_run(number))

    @route("GET", _REPOSITORY + "/check-runs/{check_run_id}/annotations", "checks")
    def annotations(self, number):
        _, run = self._check_run(number)
        return [payloads.annotation(*each) for each in self._page(run.annotations)]

    @route("GET", _REPOSITORY + "/actions/runs", "actions")
    def workflow_runs(self):
        runs = [
            payloads.workflow_run(self.repository, suite)
            for suite in reversed(self.repository.suites)
            if suite.app == ACTIONS and self.query.get("head_sha") in (None, suite.commit)
        ]
        return self._counted("workflow_runs", runs)

    @route("GET", _REPOSITORY + "/actions/runs/{run_id}/jobs", "actions")
    def jobs(self, number):
        suite = _found({suite.id: suite for suite in self.repository.suites}.get(int(number)))
        jobs = [payloads.job(self.repository, suite, run) for run in suite.latest_runs]
        return self._counted("jobs", jobs)

    @route("GET", _REPOSITORY + "/actions/jobs/{job_id}/logs", "actions")
    def log(self, number):
        _, run = self._check_run(number)
        _found(run.log)
        return Answer(302, headers={"Location": f"https://{LOG_HOST}/{run.id}?sig=signature"})
