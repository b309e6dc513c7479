"""The `ForgeRig` of a real Gitea. The fixture `gitea` gives one that all tests share."""

import itertools
import time
import urllib.error
from base64 import b64encode
from contextlib import contextmanager
from datetime import UTC, datetime

from gateway.model.forge import ForgeKind, Project
from tests.forge.rigs import ACCOUNT, OWNER, READER, WRITER, ForgeRig
from tests.gitea import running_gitea

# What the manual tells an operator to give the token.
SCOPES = ["write:repository", "read:issue", "read:user", "read:organization"]
_VERDICTS = {"APPROVE": "APPROVED"}
_WORKFLOW = "name: CI\non: push\njobs:\n  {name}:\n    runs-on: here\n    steps: [run: make]\n"
_PATIENCE_SECONDS = 60


@contextmanager
def gitea_rig(folder):
    with running_gitea(folder, OWNER) as server:
        server.add_user(ACCOUNT, OWNER, SCOPES)
        for login in (WRITER, READER):
            server.add_user(login, OWNER, ["all"])
        yield GiteaRig(server)


class GiteaRig(ForgeRig):
    def __init__(self, server):
        self.server = server
        self.environ = {"GITEA_URL": server.url, "GITEA_TOKEN": server.tokens[ACCOUNT]}
        self._numbers = itertools.count(1)

    def new_project(self):
        """It is private, so that nothing works without the token."""
        name = f"api{next(self._numbers)}"
        body = {"name": name, "default_branch": "main", "private": True}
        self.server.call(OWNER, "POST", "/user/repos", body)
        project = Project(ForgeKind.GITEA, self.server.url, f"{OWNER}/{name}")
        readme = {"content": b64encode(b"An API\n").decode(), "message": "Begin"}
        self.call(OWNER, "POST", project, "contents/README.md", readme)
        for login, permission in {ACCOUNT: "write", WRITER: "write", READER: "read"}.items():
            self.call(OWNER, "PUT", project, f"collaborators/{login}", {"permission": permission})
        return project

    def call(self, login, method, project, path, body=None):
        return self.server.call(login, method, f"/repos/{project.path}/{path}".rstrip("/"), body)

    def remote_url(self, project):
        return f"{project.url}.git"

    def writers_url(self, project):
        return self.remote_url(project).replace("://", f"://{WRITER}:{self.server.tokens[WRITER]}@")

    def set_status(self, project, commit, name, state, summary=""):
        body = {"context": name, "state": state, "description": summary}
        self.call(OWNER, "POST", project, f"statuses/{commit}", body)

    def fail_job(self, project, branch, name, log):
        """We play the runner, in the protocol that Gitea's own speaks."""
        self.call(OWNER, "PATCH", project, "", {"private": False})  # or only owners get the log
        registration = self.call(OWNER, "POST", project, "actions/runners/registration-token")
        credentials = {}

        def as_runner(method, **body):
            path = f"/api/actions/runner.v1.RunnerService/{method}"
            return self.server.request("POST", path, body, headers=credentials)

        runner = as_runner("Register", name="ci", labels=["here"], **registration)["runner"]
        credentials.update({"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]})
        self.push(project, branch, {".gitea/workflows/ci.yml": _WORKFLOW.format(name=name)})
        task = _eventually(lambda: as_runner("FetchTask").get("task"))["id"]
        now = datetime.now(UTC).isoformat()
        rows = [{"time": now, "content": line} for line in log.splitlines()]
        as_runner("UpdateLog", taskId=task, rows=rows, noMore=True)
        as_runner("UpdateTask", state={"id": task, "result": "RESULT_FAILURE", "stoppedAt": now})

    def comment(self, link, login, text):
        path = f"issues/{link.number}/comments?sudo={login}"  # ACCOUNT's token may not comment
        self.call(OWNER, "POST", link.project, path, {"body": text})

    def review(self, link, login, verdict, text="", lines=()):
        comments = [
            {"path": path, "new_position": line, "body": remark} for path, line, remark in lines
        ]
        body = {"event": _VERDICTS.get(verdict, verdict), "body": text, "comments": comments}
        self.call(login, "POST", link.project, f"pulls/{link.number}/reviews", body)

    def merge(self, link, how="merge"):
        path = f"pulls/{link.number}"
        title = self.call(OWNER, "GET", link.project, path)["title"]
        self.call(OWNER, "PATCH", link.project, path, {"title": title.removeprefix("WIP: ")})

        def merged():
            try:
                self.call(OWNER, "POST", link.project, f"{path}/merge", {"Do": how})
            except urllib.error.HTTPError as error:
                if error.code == 405:  # it is still looking for conflicts
                    return False
                raise
            return True

        _eventually(merged)

    def close(self, link):
        self.call(OWNER, "PATCH", link.project, f"pulls/{link.number}", {"state": "closed"})

    def open_from_fork(self, project, branch):
        fork = self.call(READER, "POST", project, "forks", {})["full_name"]
        file = {"content": b64encode(b"forked\n").decode(), "branch": branch}
        self.server.call(READER, "POST", f"/repos/{fork}/contents/fork.txt", file)
        body = {"head": f"{READER}:{branch}", "base": "main", "title": "From a fork"}
        return self.call(READER, "POST", project, "pulls", body)["number"]


def _eventually(attempt):
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (result := attempt()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result
