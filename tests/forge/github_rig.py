"""The `ForgeRig` of the stand-in for GitHub. The fixture `github` gives one to each test."""

from contextlib import contextmanager

from gateway.clock import REAL_CLOCK
from gateway.model.forge import ForgeKind, Project
from tests.forge.rigs import ACCOUNT, OWNER, READER, WRITER, ForgeRig
from tests.standins.github import GitHubStandIn
from tests.standins.github_description import load_description
from tests.standins.github_world import HOST, SERVER

_ROLES = {ACCOUNT: "write", WRITER: "maintain", READER: "triage"}
_REVIEW_STATES = {
    "COMMENT": "COMMENTED",
    "APPROVE": "APPROVED",
    "REQUEST_CHANGES": "CHANGES_REQUESTED",
    "PENDING": "PENDING",
}


@contextmanager
def github_rig(folder, clock=REAL_CLOCK):
    """Fails at its end if any request or answer was not as GitHub describes it."""
    description = load_description()
    faults = []

    def check(call, answer):
        faults.extend(description.faults(call, answer))

    with GitHubStandIn(folder, ACCOUNT, clock, check) as stand_in:
        yield GitHubRig(stand_in)
    assert faults == []


class GitHubRig(ForgeRig):
    def __init__(self, stand_in):
        self.stand_in = stand_in
        self.environ = stand_in.environ

    @contextmanager
    def repository(self, project):
        """To read or change it directly. No request is answered meanwhile."""
        with self.stand_in.lock:
            yield self.stand_in.world.repositories[project.path]

    def new_project(self):
        world = self.stand_in.world
        with self.stand_in.lock:
            path = f"{OWNER}/api{world.new_id()}"
            world.add_repository(path, _ROLES).begin("An API\n")
        return Project(ForgeKind.GITHUB, SERVER, path)

    def remote_url(self, project):
        """git reaches it only with `environ`."""
        return f"git@{HOST}:{project.path}.git"

    def writers_url(self, project):
        with self.repository(project) as repository:
            return str(repository.folder)

    def set_status(self, project, commit, name, state, summary=""):
        with self.repository(project) as repository:
            repository.set_status(commit, name, state, summary)

    def fail_job(self, project, branch, name, log):
        with self.repository(project) as repository:
            repository.notice_pushes()
            suite = repository.add_suite(repository.branches[branch], conclusion="failure")
            repository.add_run(suite, name, "failure", log=log.encode())

    def comment(self, link, login, text):
        with self.repository(link.project) as repository:
            repository.comment(repository.pulls[link.number], login, text)

    def review(self, link, login, verdict, text="", lines=()):
        with self.repository(link.project) as repository:
            pull = repository.pulls[link.number]
            return repository.review(pull, login, _REVIEW_STATES[verdict], text, lines)

    def merge(self, link, how="merge"):
        with self.repository(link.project) as repository:
            repository.merge(repository.pulls[link.number], how)

    def close(self, link):
        with self.repository(link.project) as repository:
            repository.close(repository.pulls[link.number])

    def open_from_fork(self, project, branch):
        with self.repository(project) as repository:
            fork = repository.world.add_repository(project.path.replace(OWNER, READER, 1), {})
            fork.git("fetch", "--quiet", repository.folder, "refs/heads/*:refs/heads/*")
            return repository.open_pull(READER, fork, branch, "main", "From a fork").number
